// The timeline: it holds the stored bars, and gives Bokeh only the points that the view can show.
// A "position" counts all the bars of the data, and an "index" counts the stored bars.

const MAX_POINT_COUNT = 3000; // With more bars in view, each layer draws its extremes.
const BUCKET_COUNT = 600;
const MIN_LINKED_BAR_COUNT = 40; // The fewest bars in view after a table's row is selected.
const HOVER_RADIUS_PIXELS = 2;
const MARKER_RADIUS_PIXELS = 5;
const TICK_SPACING_PIXELS = 96;
const LABEL_CHARACTER_PIXELS = 7;
const SCROLL_PAUSE_MILLISECONDS = 400;
const PRINT_WIDTH_PIXELS = 680;
const DAY = 86_400_000;
const PRESETS = { "1H": DAY / 24, "1D": DAY, "1W": 7 * DAY, "1M": 31 * DAY, "6M": 183 * DAY, "1Y": 365 * DAY, "5Y": 1826 * DAY };
const timelineElement = document.querySelector(".timeline");
let timeline = null; // `connectTimeline` sets it.
let dateTicks = { key: null }; // Cached, since every panel asks for them repeatedly.
let lastScrollTime = -Infinity;

// Reverses `_encode_selection` in bar_data.py.
async function decodeArrays({ text, item_sizes, bar_count }) {
  const binary = atob(text);
  const compressed = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) compressed[index] = binary.charCodeAt(index);
  const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 0;
  return item_sizes.map((size) => {
    const bytes = new Uint8Array(size * bar_count);
    for (let byte = 0; byte < size; byte++) {
      for (let index = 0; index < bar_count; index++) bytes[index * size + byte] = planes[offset++];
    }
    return new (size == 4 ? Float32Array : Float64Array)(bytes.buffer);
  });
}

// Returns the index of the first of the sorted `values` that is at least `target`.
function searchSorted(values, target) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < target) low = middle + 1;
    else high = middle;
  }
  return low;
}

function listIndexes(start, stop) {
  return Array.from({ length: stop - start }, (_, offset) => start + offset);
}

// Returns the start and the stop of the stored bars between two positions.
function findIndexRange(firstPosition, lastPosition) {
  return [Math.ceil(firstPosition), Math.floor(lastPosition) + 1].map((x) => searchSorted(timeline.positions, x));
}

// Returns the bars from `start` to `stop` or, of many, each array's extremes in each bucket.
function findExtremeBars(arrays, start, stop) {
  if (stop - start <= MAX_POINT_COUNT) return listIndexes(start, stop);
  const step = Math.ceil((stop - start) / BUCKET_COUNT);
  const indexes = new Set([start, stop - 1]);
  for (const values of arrays) {
    for (let first = start; first < stop; first += step) {
      let [lowest, highest] = [first, first];
      for (let index = first, end = Math.min(first + step, stop); index < end; index++) {
        if (Number.isNaN(values[index])) continue;
        if (!(values[index] >= values[lowest])) lowest = index;
        if (!(values[index] <= values[highest])) highest = index;
      }
      indexes.add(lowest).add(highest);
    }
  }
  return [...indexes].sort((a, b) => a - b);
}

// Fills the layer's source with the bars in view, and returns the values that the y axis must fit.
function drawLayer(layer, start, stop) {
  const { positions, options } = timeline;
  const scaledArrays = layer.scaledFields.map((name) => layer.arrays[name]);
  // One bar beyond each edge continues the lines to the edge.
  const drawnRange = [Math.max(start - 1, 0), Math.min(stop + 1, positions.length)];
  if (layer.kind == "Shading") {
    drawShading(layer, ...drawnRange);
    return [];
  }
  let indexes = findExtremeBars(scaledArrays, ...drawnRange);
  if (layer.markers || layer.isConnected) indexes = indexes.filter((index) => !Number.isNaN(scaledArrays[0][index]));
  const columns = Object.entries({ x: positions, ...layer.arrays });
  layer.source.data = Object.fromEntries(columns.map(([name, values]) => [name, indexes.map((index) => values[index])]));
  if (layer.bodies) drawCandleBodies(layer, indexes);
  if (layer.markers) {
    const isProminent = indexes.length <= options.maxProminentMarkerCount;
    layer.markers.glyph.setv({ size: isProminent ? 10 : 6, line_width: 0.5 * isProminent });
    layer.markers.level = isProminent ? "glyph" : "underlay";
  }
  const visibleIndexes = indexes.filter((index) => index >= start && index < stop);
  return scaledArrays.flatMap((values) => visibleIndexes.map((index) => values[index]));
}

// Each stored bar shades half of the distance to its neighbors. Many bars share one strip, whose
// opacity is their shaded fraction.
function drawShading({ arrays: { values }, source }, start, stop) {
  const { positions, options } = timeline;
  const getEdge = (index) => ((positions[index - 1] ?? -1) + (positions[index] ?? positions.at(-1) + 1)) / 2;
  const step = stop - start > MAX_POINT_COUNT ? Math.ceil((stop - start) / BUCKET_COUNT) : 1;
  const strips = [];
  for (let first = start; first < stop; first += step) {
    const end = Math.min(first + step, stop);
    const [x0, x1] = [getEdge(first), getEdge(end)];
    const width = listIndexes(first, end).reduce((sum, index) => sum + values[index] * (getEdge(index + 1) - getEdge(index)), 0);
    const opacity = options.shadingOpacity * (width / (x1 - x0));
    if (strips.at(-1)?.opacity === opacity) strips.at(-1).x1 = x1;
    else strips.push({ x0, x1, opacity });
  }
  source.data = Object.fromEntries(["x0", "x1", "opacity"].map((name) => [name, strips.map((strip) => strip[name])]));
}

// Hollow and filled bodies need no color, so they print well.
function drawCandleBodies({ arrays: { open, close }, bodies, wicks, line, spacing }, indexes) {
  const { range, positions, options } = timeline;
  line.visible = (range.end - range.start) / spacing > Math.min(options.maxCandleCount, timeline.frame.bbox.width / 4);
  wicks.glyph.line_color = line.visible ? options.wickColor : line.glyph.line_color;
  if (line.visible) indexes = [];
  bodies.data_source.data = {
    x: indexes.map((index) => positions[index]),
    middle: indexes.map((index) => (open[index] + close[index]) / 2),
    height: indexes.map((index) => Math.abs(close[index] - open[index])),
    fill: indexes.map((index) => (close[index] >= open[index] ? "white" : line.glyph.line_color.value)),
  };
}

function drawBarsInView() {
  const { range, panels, options } = timeline;
  const [start, stop] = findIndexRange(range.start, range.end);
  for (const { plot, layers, fixedLevels } of panels) {
    const drawnValues = layers.filter((layer) => layer.source).flatMap((layer) => drawLayer(layer, start, stop));
    const values = drawnValues.concat(fixedLevels).filter(Number.isFinite);
    if (fixedLevels == null || values.length == 0) continue;
    const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    const margin = (high - low) * options.axisMargin || (Math.abs(high) || 1) * options.constantMargin;
    plot.y_range.setv({ start: low - margin, end: high + margin });
  }
  alignPanels();
}

// Gives every panel the left margin of the longest y label. It only grows, so that panning is steady.
function alignPanels() {
  const lengths = timeline.panels.flatMap(({ plot, isPercent }) => {
    const ticks = plot.left[0].ticker.get_ticks(plot.y_range.start, plot.y_range.end, plot.y_range, NaN).major;
    return ticks.map((tick) => formatAxisNumber(tick, ticks, isPercent).length);
  });
  const margin = LABEL_CHARACTER_PIXELS * Math.max(...lengths) + 14;
  for (const { plot } of timeline.panels) plot.min_border_left = Math.max(plot.min_border_left, margin);
}

function selectDateTicks({ start, end }) {
  if (!timeline) return [];
  const key = [start, end, timeline.frame.bbox.width].join();
  if (dateTicks.key != key) dateTicks = { key, ...computeDateTicks(start, end) };
  return dateTicks.indexes.map((index) => timeline.positions[index]);
}

// Uses the finest calendar level whose labels fit, or else every nth bar.
function computeDateTicks(start, end) {
  const { positions, levels, data, options } = timeline;
  const indexes = listIndexes(...findIndexRange(start, end));
  const maxCount = Math.max(3, Math.floor(timeline.frame.bbox.width / TICK_SPACING_PIXELS));
  const step = Math.ceil((Math.floor(end) - Math.ceil(start) + 1) / maxCount);
  let selected = { indexes: [], precision: data.precision };
  // The stored bars may be spaced unevenly, so a tick is on the first one after each multiple of `step`.
  for (const index of indexes) {
    const isFirst = Math.floor(positions[index] / step) != Math.floor(positions[index - 1] / step);
    if (isFirst && !(positions[index] - positions[selected.indexes.at(-1)] < step)) selected.indexes.push(index);
  }
  for (const [bit, precision] of step > 1 ? data.level_precisions.entries() : []) {
    const candidates = indexes.filter((index) => (levels[index] >> bit) & 1);
    const levelMaxCount = maxCount * (precision == "year" ? 2 : 1);
    if (candidates.length > levelMaxCount) break;
    const minGap = (options.minRelativeTickGap * (end - start)) / (levelMaxCount + 1);
    const gaps = candidates.slice(1).map((index, previous) => positions[index] - positions[candidates[previous]]);
    if (gaps.length && Math.min(...gaps) >= minGap) selected = { indexes: candidates, precision };
  }
  return selected;
}

function formatDateTick(position) {
  return formatTime(timeline.times[searchSorted(timeline.positions, position)], dateTicks.precision).join("\n");
}

// Returns the index of the bar under the pointer. Where bars are narrower than a pixel, that is the
// bar whose drawn value is nearest to the pointer, so that a spike can be hovered.
function findHoveredBar({ plot, layers }, { x, y }) {
  const { positions, range } = timeline;
  const next = searchSorted(positions, x);
  if (next == 0 || next == positions.length) return Math.max(next - 1, 0);
  let best = { index: positions[next] - x <= x - positions[next - 1] ? next : next - 1, cost: Infinity };
  const barsPerPixel = (range.end - range.start) / plot.inner_width;
  const unitsPerPixel = (plot.y_range.end - plot.y_range.start) / plot.inner_height;
  const candles = layers.find((layer) => layer.bodies);
  // The candle of a slower feed is several bars wide.
  const radius = Math.max(HOVER_RADIUS_PIXELS * barsPerPixel, (candles?.spacing ?? 1) / 2);
  const isTarget = (layer) => layer == candles || (barsPerPixel > 1 && ["Curve", "Markers"].includes(layer.kind));
  for (const layer of layers.filter(isTarget)) {
    for (const index of listIndexes(...findIndexRange(x - radius, x + radius))) {
      const values = layer.scaledFields.map((name) => layer.arrays[name][index]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      if (Number.isNaN(low)) continue;
      // Of the candles that contain the pointer, the largest has the lowest cost.
      const distance = (Math.max(low - y, y - high, 0) - (high - low) / 1000) / unitsPerPixel;
      const cost = barsPerPixel > 1 ? distance - (layer.markers ? MARKER_RADIUS_PIXELS : 0) : Math.abs(positions[index] - x);
      if (cost < best.cost) best = { index, cost };
    }
  }
  return best.index;
}

function createPanelRows({ title, layers }, index) {
  const rows = layers.flatMap(({ kind, label, color, arrays, isPercent }) => {
    if (kind == "Shading") return [];
    if (kind == "Candles") return Object.keys(arrays).flatMap((name) => createTooltipRow(name, null, [arrays[name][index]]));
    const fields = kind == "Band" ? ["lower", "upper"] : ["values"];
    return createTooltipRow(label, color, fields.map((name) => arrays[name][index]), isPercent);
  });
  return rows.length ? [createElement("h3", {}, title), ...rows] : [];
}

// Shows the hovered panel and then, on a wide screen, the other panels of its group.
function showBarTooltip({ panelIndex }, event) {
  tooltip.hidden = true;
  if (!timeline || event.x < timeline.range.start || event.x > timeline.range.end) return;
  const { panels, times, data } = timeline;
  const panel = panels[panelIndex];
  const index = findHoveredBar(panel, event);
  const others = panels.filter((x) => x != panel && x.group == panel.group && innerWidth > PHONE_WIDTH_PIXELS);
  const time = formatTime(times[index], data.precision).reverse().join(" ");
  showTooltip([time, panel.group].filter(Boolean).join(" · "), [panel, ...others].map((x) => createPanelRows(x, index)));
}

function setView(start, end) {
  const { range } = timeline;
  range.setv({ start: Math.max(start, range.bounds[0]), end: Math.min(end, range.bounds[1]) });
}

function resetZoom() {
  timeline.highlight.visible = false;
  setView(-Infinity, Infinity);
}

// Shows `duration` up to the last bar in view.
function zoomToDuration(duration) {
  const { range, positions, times } = timeline;
  const endTime = Math.max(times[findIndexRange(0, range.end)[1] - 1], times[0] + duration);
  const first = times.findIndex((time) => time > endTime - duration);
  setView(positions[first] - 0.7, positions[times.findLastIndex((time) => time <= endTime)] + 0.7);
}

// Highlights the bars from position `first` to `last`, and scrolls to the first panel of `group`.
function zoomToBars(first, last, group) {
  const margin = Math.max((last - first) / 4, (MIN_LINKED_BAR_COUNT - (last - first)) / 2);
  timeline.highlight.setv({ left: first - 0.5, right: last + 0.5, visible: true });
  setView(first - margin, last + margin);
  const index = timeline.panels.findIndex((panel) => panel.group == group);
  (index > 0 ? timelineElement.querySelectorAll("figure")[index] : timelineElement).scrollIntoView();
}

function addPresetButtons() {
  const { times, data } = timeline;
  const span = data.precision == null ? 0 : times.at(-1) - times[0];
  const buttons = Object.entries(PRESETS)
    .filter(([, duration]) => duration < span && duration > (3 * span) / times.length)
    .map(([label, duration]) => createElement("button", { onclick: () => zoomToDuration(duration) }, label));
  timelineElement.querySelector(".presets").append(...buttons, createElement("button", { onclick: resetZoom }, "All"));
}

// The wheel scrolls the page, and does not zoom, while the page is moving or all bars are in view.
function releaseWheel(event) {
  const { range } = timeline;
  const isZoomedOut = range.start <= range.bounds[0] && range.end >= range.bounds[1];
  const isScrolling = event.timeStamp - lastScrollTime < SCROLL_PAUSE_MILLISECONDS;
  if (isScrolling || (isZoomedOut && event.deltaY > 0)) event.stopPropagation();
}

// A canvas is not redrawn for paper, so the timeline keeps its width on screen and is scaled.
function recordScreenWidth() {
  if (matchMedia("print").matches) return;
  const { offsetWidth, style } = timelineElement;
  style.setProperty("--screen-width", `${offsetWidth}px`);
  style.setProperty("--print-scale", Math.min(1, PRINT_WIDTH_PIXELS / offsetWidth));
}

async function connectTimeline(description) {
  const [positions, times, levels, ...arrays] = await decodeArrays(description.data);
  const { frame } = Bokeh.index.get_one(description.panels[0].plot);
  timeline = { ...description, positions, times, levels, frame };
  for (const { plot, layers } of timeline.panels) {
    for (const layer of layers) {
      layer.arrays = Object.fromEntries(Object.entries(layer.arrayIndexes).map(([name, index]) => [name, arrays[index]]));
    }
    // Bokeh handles every touch by default, so a phone could not scroll past the panels.
    Bokeh.index.get_one(plot).canvas_view.events_el.style.touchAction = "pan-y";
  }
  timeline.range.change.connect(drawBarsInView);
  drawBarsInView();
  addPresetButtons();
  new ResizeObserver(recordScreenWidth).observe(timelineElement);
  timelineElement.addEventListener("wheel", releaseWheel, { capture: true, passive: true });
  addEventListener("scroll", (event) => (lastScrollTime = event.timeStamp));
}
