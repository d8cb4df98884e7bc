"""XML. Anything but TEI is read as a table: each element that holds a text is a row, and the others are columns."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from nli_spark.readers.cleaning import NOT_THE_LEARNERS
from nli_spark.readers.columns import field_named, normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.formats import tei
from nli_spark.readers.formats.markup import parse_xml
from nli_spark.readers.formats.running_text import running_text

Cells = dict[str, str]
# Elements with these tags give their column's name in an attribute.
_GENERIC = ("meta", "field", "property", "attribute", "column", "item", "entry")


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    root = parse_xml(data, options)
    return tei.records(root) or enumerate(_Table(root, options).rows(root, {}), start=1)


class _Table:
    def __init__(self, root: Element, options: ReadOptions) -> None:
        self._chosen = normalise_column_name(options.file.columns.get("text") or "")
        cells = list(self._cells(root))
        names = [*(_name(cell) for _, cell in cells), *(name for element in root.iter() for name in element.attrib)]
        candidates = [name for name in names if self._could_be_the_text(name)] or names
        self._text = options.columns.of_the_text.resolve(list(dict.fromkeys(candidates))).fields["text"]
        self._texts = {cell for _, cell in cells if _name(cell) == self._text}
        self._texts |= {element for element in root.iter() if self._text in element.attrib}

    def rows(self, element: Element, inherited: Cells) -> Iterator[Cells]:
        """Yield a row for each text under `element`.

        Metadata beside or above several texts applies to all of them, except for an id.
        """
        cells = {name: value for name, value in inherited.items() if normalise_column_name(name) != "id"}
        while True:
            cells |= _attributes(element, has_the_text=True)
            if element in self._texts:
                yield {self._text: _content(element)} | cells
                return
            holding = {child: None for child in element if not self._texts.isdisjoint(child.iter())}
            cells |= self._columns([child for child in element if child not in holding], element)
            if len(holding) != 1:
                break
            (element,) = holding
        for child in holding:
            yield from self.rows(child, cells)

    def _columns(self, children: list[Element], parent: Element) -> Cells:
        """Return the cells in these elements, each under both `name` and `parent.name`.

        The values of a repeated element are joined with commas.
        """
        found: dict[str, dict[str, None]] = {}
        for child in children:
            pairs = [pair for each in child.iter() for pair in _attributes(each, has_the_text=False).items()]
            for above, cell in self._cells(child, parent):
                is_anothers_id = normalise_column_name(_name(cell)) == "id" and above is not parent
                names = [f"{_name(above)}.{_name(cell)}", *([] if is_anothers_id else [_name(cell)])]
                pairs += [(name, _content(cell) or cell.get("value") or cell.get("content", "")) for name in names]
            for name, value in pairs:
                found.setdefault(name, {})[value] = None
        is_other = {name: not self._could_be_the_text(name) for name in found}
        return {name: ",".join(filter(None, values)) for name, values in found.items() if is_other[name]}

    def _cells(self, element: Element, parent: Element | None = None) -> Iterator[tuple[Element, Element]]:
        """Yield (parent, element) for each element that holds a value, rather than only grouping other elements."""
        inside = [each for each in element.iter() if each is not element] if self._is_text(element) else []
        is_whole_text = bool(inside) and not any(map(self._is_text, inside))
        if is_whole_text or not len(element) or _has_words(element):
            yield element if parent is None else parent, element
            return
        for child in element:
            yield from self._cells(child, element)

    def _is_text(self, element: Element) -> bool:
        return self._could_be_the_text(_name(element))

    def _could_be_the_text(self, name: str) -> bool:
        return normalise_column_name(name) == self._chosen if self._chosen else field_named(name) == "text"


def _name(element: Element) -> str:
    tag = element.tag.rpartition("}")[2]
    return element.get("name") or element.get("key") or tag if tag.lower() in _GENERIC else tag


def _attributes(element: Element, *, has_the_text: bool) -> Cells:
    own = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    dotted = {f"{_name(element)}.{name}": value for name, value in own.items()}
    return dotted | {name: value for name, value in own.items() if has_the_text or normalise_column_name(name) != "id"}


def _has_words(element: Element) -> bool:
    return any((text or "").strip() for text in [element.text, *(child.tail for child in element)])


def _content(element: Element) -> str:
    return running_text(element, NOT_THE_LEARNERS) if len(element) else (element.text or "").strip()
