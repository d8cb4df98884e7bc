"""Text that would run, or break a page or a link, if it were not treated as text."""

LABEL = "<img src=x onerror=alert(1)>&#"
ID = '"><script>alert(2)</script>/../?a=1&'
# With a closing tag, reading would take the markup out.
TEXT = "<script>alert(3) {{ 7 * 7 }} <img src=x onerror=alert(4)>"
KEEPING = {"allow": "boilerplate,artefacts"}  # or the hostile text, which one L1 has, would be removed
