"""The style sheet of report.html. Passes are blue, which the colour-blind can tell from red."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f5f7; --line: #dcdfe4; --text: #1b1f24; --faint: #5c6570;
  --passed: #6aa5d8; --skipped: #aab1ba; --flaky: #b06f00; --failed: #c9252b; --good: #17753a;
  --notice: #fff2c7;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12151a; --panel: #1c2027; --line: #323842; --text: #e4e7eb; --faint: #9aa3ae;
    --passed: #3d74a6; --skipped: #626b77; --flaky: #f0b840; --failed: #ff6b66; --good: #56c87c;
    --notice: #3b3010;
  }
}
.passed { --kind: var(--passed); }
.skipped { --kind: var(--skipped); }
.flaky { --kind: var(--flaky); }
.failed { --kind: var(--failed); }
header.passed { --kind: var(--good); }

body { margin: 0; background: var(--page); color: var(--text); }
body { font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 1280px; margin: auto; padding: 24px 20px 64px; }
h1 { margin: 0; font-size: 26px; color: var(--kind); }
h2 { margin: 32px 0 10px; font-size: 18px; }
h3 { margin: 12px 0 4px; font-size: 13px; }
small, .note, .legend, .busy { color: var(--faint); font-size: 13px; font-weight: normal; }
code, pre { font: 13px/1.4 ui-monospace, monospace; }
code, pre, header p, summary { overflow-wrap: anywhere; }
pre { margin: 6px 0; padding: 10px 12px; border-radius: 6px; background: var(--panel); }
pre { max-height: 32em; overflow: auto; white-space: pre-wrap; }
.command { user-select: all; }
.scrolls { overflow-x: auto; }

header { padding: 14px 18px; border-left: 6px solid var(--kind); background: var(--panel); }
header p { margin: 4px 0 0; }
.mock { padding: 12px 18px; border: 2px dashed var(--flaky); background: var(--notice); }
.mock strong { font-size: 17px; }

table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 12px; border-bottom: 1px solid var(--line); text-align: left; }
th:first-child, td:first-child { padding-left: 0; }
th { color: var(--faint); font-weight: 600; white-space: nowrap; }
.number { text-align: right; }
.zero { color: var(--faint); }

.legend { display: flex; flex-wrap: wrap; gap: 4px 18px; margin: 0; }
.legend span { display: flex; align-items: center; gap: 6px; }
.legend i { width: 16px; height: 16px; background: var(--kind); color: var(--page); }
.legend i { font: bold 10px/16px system-ui, sans-serif; text-align: center; }
.legend i.skipped { height: 9px; }
.timeline { display: grid; grid-template-columns: fit-content(30%) 1fr max-content; }
.timeline { min-width: 440px; column-gap: 16px; align-items: end; }
.timeline h3 { margin: 0 0 3px; font-size: 14px; }
.timeline svg { width: 100%; height: 32px; overflow: visible; }
.timeline .axis { margin-top: 10px; border-bottom: 1px solid var(--line); }
.axis text { fill: var(--faint); font-size: 12px; text-anchor: middle; }
.place { display: flex; justify-content: space-between; gap: 12px; font-size: 13px; }
.busy { text-align: right; }
.row line { stroke: var(--line); }
.row rect { fill: var(--kind); shape-rendering: crispEdges; }
.row text { fill: var(--kind); font-size: 13px; font-weight: bold; text-anchor: middle; }
.row :hover > rect { stroke: var(--text); stroke-width: 2; }

details { margin: 6px 0; border: 1px solid var(--line); border-left: 4px solid var(--kind); }
details > div { padding: 0 14px 8px; scroll-margin-top: 90px; }
details:has(:target) { outline: 2px solid var(--kind); }
summary { padding: 8px 12px; cursor: pointer; }
summary b { margin-right: 6px; color: var(--kind); }
summary span { display: block; margin-left: 16px; color: var(--faint); font-size: 13px; }
details[open] summary span { display: none; }
"""
