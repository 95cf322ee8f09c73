"""Opens a page in headless Chromium, and returns what it shows."""

import html
import json
import re
import shutil
import subprocess

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is missing")
# Run in a page of the test's own, as ours allows no script.
INSPECT = """<iframe id=f width=WIDTH height=900 src=page.html></iframe><pre id=out></pre><script>
f.onload = () => { const d = f.contentDocument, all = [...d.querySelectorAll('*')];
const each = (selector, look) => [...d.querySelectorAll(selector)].map(look);
const keyed = e => [e.parentNode.textContent.trim(), getComputedStyle(e).backgroundColor];
out.textContent = JSON.stringify({text: d.body.innerText,
 tags: [...new Set(all.map(e => e.localName))], links: d.querySelectorAll('[src],[href]').length,
 loads: f.contentWindow.performance.getEntriesByType('resource').length,
 paper: getComputedStyle(d.body).backgroundColor, wide: d.documentElement.scrollWidth,
 headings: each('h2', e => [e.textContent, e.getBoundingClientRect().top]),
 steps: each('.time rect', e => [getComputedStyle(e).fill, e.getBBox().height]),
 labels: each('.time text', e => e.textContent),
 legend: each('.time .key', keyed), chains: each('.link .key', keyed),
 durations: each('.gaps td:first-child', e => e.getBoundingClientRect().right),
 flame: each('.flame svg svg', e => { const box = e.querySelector('rect').getBoundingClientRect();
   return [e.querySelector('title').textContent, box.left, box.top, box.width] }),
 bars: each('figure:not(.flame)>svg', s => [...s.querySelectorAll('rect')].filter(
   r => r.getBoundingClientRect().height > 0).length)}) }</script>"""


def render(folder, *flags, width=1100):
    (folder / "inspect.html").write_text(INSPECT.replace("WIDTH", str(width)))
    dom = subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
         f"--user-data-dir={folder}/profile", *flags, "--dump-dom",
         f"file://{folder}/inspect.html"],
        check=True, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'<pre id="out">(.*?)</pre>', dom, re.S)[1]))
