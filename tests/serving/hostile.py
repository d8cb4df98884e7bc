"""Strings that would run as code, or break a page or a link, if they were not escaped."""

LABEL = "<img src=x onerror=alert(1)>&#"
ID = '"><script>alert(2)</script>/../?a=1&'
# The script has no closing tag, because the reader would then strip the markup.
TEXT = "<script>alert(3) {{ 7 * 7 }} <img src=x onerror=alert(4)>"
# Only one L1 has the hostile text, so it would be removed without these settings.
KEEP_HOSTILE_TEXT = {"allow": "boilerplate,artefacts"}
