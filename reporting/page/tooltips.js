// Formatting, and the one tooltip that all charts share.
// Users' text is only ever assigned as text, never as HTML.

const PHONE_WIDTH_PIXELS = 600;
const TOOLTIP_MARGIN_PIXELS = 8;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const tooltip = document.getElementById("tooltip");
let pointerEvent = { clientX: 0, clientY: 0, target: document.body };

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Returns the lines of a label: the time of day, if `precision` has one, and then the date.
function formatTime(time, precision) {
  if (precision == null) return [String(time)];
  const date = new Date(time);
  const month = `${MONTHS[date.getUTCMonth()]} ${date.getUTCFullYear()}`;
  const day = `${date.getUTCDate()} ${month}`;
  const timeOfDay = date.toISOString().slice(11, { second: 19, millisecond: 23 }[precision] ?? 16);
  return { year: [String(date.getUTCFullYear())], month: [month], day: [day] }[precision] ?? [timeOfDay, day];
}

function formatNumber(value, isPercent) {
  const digits = isPercent
    ? { style: "percent", maximumSignificantDigits: 4 }
    : { maximumSignificantDigits: 6, maximumFractionDigits: 2, roundingPriority: "morePrecision" };
  return value.toLocaleString("en-US", { ...digits, signDisplay: "negative" });
}

// Gives every tick the decimals that the step between ticks needs.
function formatAxisNumber(tick, ticks, isPercent) {
  const step = Math.abs((ticks[1] ?? 0) - ticks[0]) * (isPercent ? 100 : 1) || 1;
  const decimals = Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-6), 0), 100);
  const digits = ticks.some((x) => Math.abs(x) >= 1e6)
    ? { notation: "compact", maximumSignificantDigits: 10 }
    : { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return tick.toLocaleString("en-US", { ...digits, style: isPercent ? "percent" : "decimal", signDisplay: "negative" });
}

// Returns a list of one row, or an empty list if a value is missing.
function createTooltipRow(label, color, values, isPercent) {
  if (!values.every(Number.isFinite)) return [];
  const swatch = createElement("i", { className: "swatch", style: `--color: ${color ?? "transparent"}` });
  const text = values.map((value) => formatNumber(value, isPercent)).join(" to ");
  return [createElement("div", {}, swatch, createElement("span", {}, label), createElement("b", {}, text))];
}

// `groups` are lists of rows. The later ones are left out where the tooltip would not fit the window.
function showTooltip(title, groups) {
  const sections = groups.filter((rows) => rows.length).map((rows) => createElement("section", {}, ...rows));
  tooltip.replaceChildren(createElement("strong", {}, title), ...sections);
  tooltip.hidden = false;
  tooltip.style.left = "0"; // At its previous position, the window's edge could narrow it.
  while (sections.length > 1 && tooltip.offsetHeight > 0.8 * innerHeight) sections.pop().remove();
  const { clientX, clientY, target } = pointerEvent;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  let left = clientX + width + 28 < innerWidth ? clientX + 20 : clientX - width - 20;
  let top = clientY - height / 2;
  if (innerWidth <= PHONE_WIDTH_PIXELS) {
    // There is no room beside the pointer, so the tooltip goes above or below the chart.
    const box = target.closest("[data-root-id], [data-tooltip]")?.getBoundingClientRect() ?? { top: clientY, bottom: clientY };
    left = clientX - width / 2;
    top = box.top > innerHeight - box.bottom ? box.top - height : box.bottom;
  }
  const clamp = (value, limit) => Math.max(TOOLTIP_MARGIN_PIXELS, Math.min(value, limit - TOOLTIP_MARGIN_PIXELS));
  tooltip.style.left = `${clamp(left, document.documentElement.clientWidth - width)}px`;
  tooltip.style.top = `${clamp(top, innerHeight - height)}px`;
}

// The first line of an element's `data-tooltip` is the tooltip's title.
function trackPointer({ clientX, clientY, target }) {
  pointerEvent = { clientX, clientY, target };
  const [title, ...lines] = target.closest?.("[data-tooltip]")?.dataset.tooltip.split("\n") ?? [];
  if (title) showTooltip(title, [lines.map((line) => createElement("p", {}, line))]);
  else if (!target.closest?.("[data-root-id]")) tooltip.hidden = true;
}

addEventListener("pointermove", trackPointer, { capture: true });
addEventListener("pointerdown", trackPointer, { capture: true });
addEventListener("scroll", () => (tooltip.hidden = true));
