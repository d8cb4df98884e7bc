"""Parses XML safely, rejecting entity declarations and nesting beyond the limit."""

import io
import re
import zipfile
from typing import IO
from xml.etree.ElementTree import Element
from xml.parsers import expat

from nli_spark.errors import InputError
from nli_spark.readers.files import ReadOptions

# The only multi-byte encodings that expat supports are UTF-8 and UTF-16, so others are decoded first.
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf-(?:8|16)["']))([\w.:-]+)""")
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


def parse_xml(data: bytes, options: ReadOptions) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        # The file's encoding declaration applies unless the user has named an encoding.
        declaration = _DECLARED_ENCODING.match(data)
        if options.file.encoding == "utf-8" and not declaration:
            check_nesting(io.BytesIO(data), options)
            return ElementTree.fromstring(data)
        text = (
            _decode_as_declared(data, declaration[1])
            if declaration and options.file.encoding == "utf-8"
            else options.decode(data)
        )
        check_nesting(io.BytesIO(text.encode()), options, "utf-8")
        return ElementTree.fromstring(text)
    except (expat.ExpatError, ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(f"this is not plain, well-formed XML ({error}). Correct it, or check --encoding.") from None


def _decode_as_declared(data: bytes, encoding: bytes) -> str:
    try:
        return data.decode(encoding.decode())
    except (LookupError, UnicodeError):
        raise InputError(
            f"the file declares the encoding {encoding.decode()!r}, which is either wrong or unknown. Name its "
            "encoding with --encoding (such as cp932 or gb18030)."
        ) from None


def check_nesting(file: IO[bytes], options: ReadOptions, encoding: str | None = None) -> None:
    depth = 0

    def enter(*_: object) -> None:
        nonlocal depth
        depth += 1
        if depth > options.limits.nesting:
            raise InputError(
                f"the XML nests more than {options.limits.nesting} levels deep. "
                "Flatten it, or raise limits.nesting with --set."
            )

    def leave(*_: object) -> None:
        nonlocal depth
        depth -= 1

    def refuse_entity(*_: object) -> None:
        raise InputError(
            "the XML declares entities, which can expand without limit. Replace each entity with the text that it "
            "stands for."
        )

    parser = expat.ParserCreate(encoding)
    parser.StartElementHandler = enter
    parser.EndElementHandler = leave
    parser.EntityDeclHandler = refuse_entity
    parser.ParseFile(file)


def validate_package(data: bytes, options: ReadOptions) -> bytes:
    """Check the unpacked size and XML nesting of a .xlsx or .docx package, and return its bytes.

    A Strict OOXML package is converted to the usual (Transitional) namespaces.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares.
        megabytes = sum(member.file_size for member in archive.infolist()) / 2**20
        if megabytes > options.limits.workbook_mb:
            raise InputError(
                f"it unpacks to {megabytes:,.0f} MB, over the limit of {options.limits.workbook_mb:,g} MB. Save it as "
                "CSV or text, or raise limits.workbook_mb with --set."
            )
        for name in archive.namelist():
            if name.endswith((".xml", ".rels")):
                with archive.open(name) as member:
                    check_nesting(member, options)
        return _to_transitional(archive) if _STRICT_NAMESPACE.search(archive.read("_rels/.rels")) else data


def _to_transitional(strict: zipfile.ZipFile) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in strict.namelist():
            archive.writestr(
                name, _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", strict.read(name))
            )
    return buffer.getvalue()
