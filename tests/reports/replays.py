"""Reading an HTML replay."""

import base64
import json
import re
import zlib


def scene_of(page):
    """Return the JSON that the page gives to brax's viewer."""
    encoded = re.search(r'var system = "(.*?)"', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(encoded)))
