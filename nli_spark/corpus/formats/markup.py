"""XML, with no entities of its own and no nesting past the limit."""

import io
import zipfile
from typing import IO
from xml.etree.ElementTree import Element
from xml.parsers import expat

from nli_spark.corpus.files import ReadOptions
from nli_spark.errors import InputError


def parse_xml(data: bytes, options: ReadOptions) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        # A file's own declaration holds unless the user has named an encoding.
        if options.file.encoding == "utf-8":
            check_nesting(io.BytesIO(data), options)
            return ElementTree.fromstring(data)
        text = options.decode(data)
        check_nesting(io.BytesIO(text.encode()), options, "utf-8")
        return ElementTree.fromstring(text)
    except (expat.ExpatError, ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(f"this is not plain, well-formed XML ({error}). Correct it, or check --encoding.") from None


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
        raise InputError("the XML declares entities, which can expand without limit. Write their text out.")

    parser = expat.ParserCreate(encoding)
    parser.StartElementHandler = enter
    parser.EndElementHandler = leave
    parser.EntityDeclHandler = refuse_entity
    parser.ParseFile(file)


def check_package(data: bytes, options: ReadOptions) -> None:
    """A workbook or a Word document, which is a zip archive of XML."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares.
        megabytes = sum(member.file_size for member in archive.infolist()) / 2**20
        if megabytes > options.limits.workbook_mb:
            raise InputError(
                f"it unpacks to {megabytes:,.0f} MB, over the limit of {options.limits.workbook_mb:,g}. "
                "Save it as CSV or text, or raise limits.workbook_mb with --set."
            )
        for name in archive.namelist():
            if name.endswith(".xml"):
                with archive.open(name) as member:
                    check_nesting(member, options)
