"""XML. Anything but TEI is read as a table: each element that holds a text is a row, and the others are columns."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from nli_spark.readers.columns import field_for_column, normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats import tei
from nli_spark.readers.formats.markup import parse_xml
from nli_spark.readers.formats.running_text import RunningText
from nli_spark.readers.inline_markup import NON_LEARNER_TAGS

Cells = dict[str, str]
# Elements with these tags give their column's name in an attribute.
_GENERIC_TAGS = ("meta", "field", "property", "attribute", "column", "item", "entry")


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    root = parse_xml(data, options)
    return tei.records(root, options.file.speakers) or enumerate(_Table(root, options).rows(root, {}), start=1)


class _Table:
    """An XML tree viewed as a table, with a row for each element that holds a text."""

    def __init__(self, root: Element, options: ReadOptions) -> None:
        self._text_override = normalise_column_name(options.file.columns.get("text") or "")
        cells = list(self._value_elements(root))
        names = [
            *(_column_name(cell) for _, cell in cells),
            *(name for element in root.iter() for name in element.attrib),
        ]
        candidates = [name for name in names if self._is_text_name(name)] or names
        self._text_column = options.columns.text_only.resolve(list(dict.fromkeys(candidates))).fields["text"]
        self._text_elements = {cell for _, cell in cells if _column_name(cell) == self._text_column}
        self._text_elements |= {element for element in root.iter() if self._text_column in element.attrib}

    def rows(self, element: Element, inherited: Cells) -> Iterator[Cells]:
        """Yield a row for each text under `element`.

        Metadata beside or above several texts applies to all of them, except for an id.
        """
        cells = {name: value for name, value in inherited.items() if normalise_column_name(name) != "id"}
        while True:
            cells |= _attributes(element, keep_id=True)
            if element in self._text_elements:
                yield {self._text_column: _content(element)} | cells
                return
            text_branches = {child: None for child in element if not self._text_elements.isdisjoint(child.iter())}
            cells |= self._metadata_cells([child for child in element if child not in text_branches], element)
            if len(text_branches) != 1:
                break
            (element,) = text_branches
        for child in text_branches:
            yield from self.rows(child, cells)

    def _metadata_cells(self, children: list[Element], parent: Element) -> Cells:
        """Return the cells in these elements, each under both `name` and `parent.name`.

        The values of a repeated element are joined with commas.
        """
        values_by_name: dict[str, dict[str, None]] = {}
        for child in children:
            pairs = [pair for descendant in child.iter() for pair in _attributes(descendant, keep_id=False).items()]
            for container, cell in self._value_elements(child, parent):
                is_nested_id = normalise_column_name(_column_name(cell)) == "id" and container is not parent
                names = [
                    f"{_column_name(container)}.{_column_name(cell)}",
                    *([] if is_nested_id else [_column_name(cell)]),
                ]
                pairs += [(name, _content(cell) or cell.get("value") or cell.get("content", "")) for name in names]
            for name, value in pairs:
                values_by_name.setdefault(name, {})[value] = None
        is_metadata = {name: not self._is_text_name(name) for name in values_by_name}
        return {name: ",".join(filter(None, values)) for name, values in values_by_name.items() if is_metadata[name]}

    def _value_elements(self, element: Element, parent: Element | None = None) -> Iterator[tuple[Element, Element]]:
        """Yield (parent, element) for each element that holds a value, rather than only grouping other elements."""
        descendants = [node for node in element.iter() if node is not element] if self._is_text(element) else []
        is_whole_text = bool(descendants) and not any(map(self._is_text, descendants))
        if is_whole_text or not len(element) or _has_own_text(element):
            yield element if parent is None else parent, element
            return
        for child in element:
            yield from self._value_elements(child, element)

    def _is_text(self, element: Element) -> bool:
        return self._is_text_name(_column_name(element))

    def _is_text_name(self, name: str) -> bool:
        return (
            normalise_column_name(name) == self._text_override
            if self._text_override
            else field_for_column(name) == "text"
        )


def _column_name(element: Element) -> str:
    tag = element.tag.rpartition("}")[2]
    return element.get("name") or element.get("key") or tag if tag.lower() in _GENERIC_TAGS else tag


def _attributes(element: Element, *, keep_id: bool) -> Cells:
    own = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    dotted = {f"{_column_name(element)}.{name}": value for name, value in own.items()}
    return dotted | {name: value for name, value in own.items() if keep_id or normalise_column_name(name) != "id"}


def _has_own_text(element: Element) -> bool:
    return any((text or "").strip() for text in [element.text, *(child.tail for child in element)])


def _content(element: Element) -> str:
    return RunningText(NON_LEARNER_TAGS).read(element) if len(element) else (element.text or "").strip()
