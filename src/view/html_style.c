/* One CSS rule a line. The classes bold, dim, good, bad and warning are the styles of page.h. */
#include "view/html_style.h"

/* clang-format off */
const char html_style[] =
	":root{color-scheme:light dark;--paper:#fff;--ink:#1b1f24;--dim:#59636e;--line:#d8dee4;"
		"--box:#f4f6f8;--after:#3d4f66;--before:#b9c2cc;"
		"--good:#157a3a;--bad:#c92a2a;--warning:#946300}\n"
	"@media(prefers-color-scheme:dark){:root{--paper:#12161b;--ink:#e4e9ee;--dim:#9aa5b1;"
		"--line:#323a44;--box:#1c222a;--after:#b4c6dc;--before:#535d69;"
		"--good:#4cc477;--bad:#ff7070;--warning:#e0ad3d}}\n"
	"body{background:var(--paper);color:var(--ink);font:15px/1.45 system-ui,sans-serif;"
		"max-width:1080px;margin:auto;padding:1em 1.5em;overflow-wrap:anywhere}\n"

	/* Paragraphs */
	"h1{font-size:1em;font-weight:400;color:var(--dim);margin:0}\n"
	"h2{font-size:1.15em;margin:1.4em 0 .4em}\n"
	"p{margin:.3em 0}\n"
	"header{margin-bottom:.7em}\n"
	"header p{font-size:1.25em;font-weight:600;line-height:1.35}\n"
	".bold{font-weight:600}\n"
	".dim,th,figcaption{color:var(--dim);font-weight:400}\n"
	".good{color:var(--good)}\n"
	".bad{color:var(--bad)}\n"
	".warning{color:var(--warning)}\n"
	".tag{border:1px solid var(--line);border-radius:1em;padding:0 .6em;font-size:.85em;"
		"font-weight:400;color:var(--dim);display:inline-block}\n"
	"details{border-top:1px solid var(--line);padding:.5em 0}\n"
	"summary{font-weight:600;cursor:pointer}\n"

	/* Findings */
	"ol{padding-left:1.8em;margin:0}\n"
	"li{margin:.7em 0}\n"
	"pre{background:var(--box);padding:.4em .7em;margin:.3em 0;white-space:pre-wrap}\n"
	"pre.fix{border-left:3px solid var(--good)}\n"
	"pre.risky{border-left:3px solid var(--warning)}\n"
	"pre.hint{background:none;border:1px dashed var(--dim)}\n"
	".purpose{font-size:.85em;margin-bottom:0}\n"

	/* Charts. Their x coordinates are percentages, so their text keeps its size. */
	".charts{display:flex;flex-wrap:wrap;gap:0 1em}\n"
	"figure{flex:2 1 300px;margin:.6em 0;min-width:0}\n"
	"figure.time{flex:3 1 440px}\n"
	"figure>svg{display:block;width:calc(100% - 82px);margin-left:52px;overflow:visible}\n"
	"text{fill:var(--dim);font-size:11px}\n"
	"rect{fill:var(--cause)}\n"
	"line{stroke:var(--line)}\n"
	"line.limit{stroke:var(--bad);stroke-width:1.5;stroke-dasharray:5 4}\n"
	".after{--cause:var(--after)}\n"
	".before{--cause:var(--before)}\n"
	".unmeasured{--cause:var(--line)}\n"
	".legend{display:flex;flex-wrap:wrap;gap:0 1.2em;font-size:.87em}\n"
	"i{display:inline-block;background:var(--cause)}\n"
	".key{width:.75em;height:.75em;margin-right:.4em}\n"
	".key.limit{height:0;width:1.4em;margin-bottom:.3em;border-top:1px dashed var(--bad)}\n"

	/* The flame graph. It never scrolls, since a part of it would look like the whole. */
	".flame>svg{width:100%;margin:.4em 0}\n"
	".flame rect{fill-opacity:.42;stroke:var(--paper);stroke-width:1.5}\n"
	".flame .root rect{fill-opacity:.62}\n"
	".flame .kernel rect{fill-opacity:.2}\n"
	".flame svg svg:hover rect{stroke:var(--ink)}\n"
	".flame text{fill:var(--ink);font-size:12px}\n"

	/* Tables */
	".scroll{overflow-x:auto}\n"
	"table{border-collapse:collapse;width:100%;margin:.6em 0;"
		"font-variant-numeric:tabular-nums}\n"
	"td,th{padding:.15em .6em;text-align:right;white-space:nowrap;vertical-align:top}\n"
	"tr+tr{border-top:1px solid var(--line)}\n"
	".name{text-align:left;white-space:normal;width:60%;min-width:8em}\n"
	".name p{margin:0 0 0 .8em;text-indent:-.8em;font-size:.9em}\n"
	".frames{margin:0 0 .3em 1em;font-size:.9em}\n"
	".keyed{padding-left:1.75em}\n"
	".keyed .key{margin-left:-1.15em}\n"
	"tr+tr th{padding-top:1em}\n"
	".bars{width:22%}\n"
	".bar{display:flex;height:.7em;margin:.35em 0;gap:1px}\n"
	".bar i{min-width:1px}\n"
	".bar.half{margin:1px 0}\n"
	".gaps .name{width:100%}\n"
	".spikes .name{width:auto;white-space:nowrap}\n"
	".gaps .bars{min-width:24em}\n"
	".gaps .link{border:0}\n"

	/* Stalls, and a spike's events */
	".stall{margin:0 0 .8em 1.2em}\n"
	".stall .dim{margin:0 0 0 1.2em;font-size:.9em}\n"
	".events{max-height:24em;overflow-y:auto}\n"
	".events .name{width:100%}\n"

	"@media(max-width:640px){body{padding:.8em}header p{font-size:1.1em}"
		"table{font-size:.87em}td,th{padding:.15em .3em}.keyed{padding-left:1.3em}"
		".bars{display:none}}\n";
/* clang-format on */
