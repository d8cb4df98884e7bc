"""XML, with no entities of its own and no nesting past the limit."""

import io
from typing import IO
from xml.etree.ElementTree import Element
from xml.parsers import expat

from nli_spark.corpus.files import ReadOptions
from nli_spark.errors import InputError


def parse_xml(data: bytes, options: ReadOptions) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        # A file's own declaration holds unless the user has named an encoding.
        source = data if options.file.encoding == "utf-8" else options.decode(data).encode()
        check_nesting(io.BytesIO(source), options, None if source is data else "utf-8")
        return ElementTree.fromstring(source if source is data else source.decode())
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
    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = enter, leave, refuse_entity
    parser.ParseFile(file)
