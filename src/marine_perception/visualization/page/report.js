"use strict";
// The chart and its track table. Canvas coordinates are pixels to the right of and below own ship.

// In the order of _serialize_track in report.py.
const TRACK_FIELDS = [
  "id", "name", "category", "state", "latitude", "longitude",
  "rangeM", "bearing", "relativeBearing", "speedKnots", "course", "cpaM", "tcpaS",
];
const METERS_PER_DEGREE = 111195;
const KNOT_MPS = 1852 / 3600;
const RADIANS_PER_DEGREE = Math.PI / 180;
const VECTOR_DURATION_S = 60;
const ZOOM_FACTOR = 1.6;
const PLAYBACK_PERIOD_MS = 100;
const MIN_INITIAL_RADIUS_M = 100;
const DEFAULT_RANGE_M = 500;
const INITIAL_RADIUS_RATIO = 1.7; // to the median range
const NAME_HEIGHT_PX = 13;

const getElement = (id) => document.getElementById(id);
const getColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const computeMedian = (values) => values.sort((first, second) => first - second)[Math.floor((values.length - 1) / 2)];
const addPoints = (first, second) => [first[0] + second[0], first[1] + second[1]];

function formatDistance(distanceM) {
  if (distanceM === null) return "";
  return distanceM < 1000 ? `${distanceM.toFixed(0)} m` : `${(distanceM / 1000).toFixed(1)} km`;
}

function formatBearing(track) {
  const bearing = track.bearing ?? track.relativeBearing;
  if (bearing === null) return "";
  return `${String(Math.round(bearing) % 360).padStart(3, "0")}°${track.bearing === null ? " rel" : ""}`;
}

function formatTcpa(tcpaS) {
  if (tcpaS === null) return "";
  return tcpaS < 0 ? "past" : `${tcpaS.toFixed(0)} s`;
}

function parseSample(sample) {
  const [latitude, longitude, heading] = sample.ownShip ?? [null, null, null];
  const parseTrack = (values) => Object.fromEntries(TRACK_FIELDS.map((name, index) => [name, values[index]]));
  const tracks = sample.tracks.map(parseTrack);
  const isHeadUp = heading === null && latitude === null && tracks.every((track) => track.latitude === null && track.bearing === null);
  return { ...sample, ownShip: { latitude, longitude, heading }, tracks, isHeadUp };
}

// Return the meters east and south from `center` to `position`.
function computeOffsetM(position, center) {
  const eastDeg = ((position.longitude - center.longitude + 540) % 360) - 180;
  const southDeg = center.latitude - position.latitude;
  return [eastDeg * Math.cos(center.latitude * RADIANS_PER_DEGREE) * METERS_PER_DEGREE, southDeg * METERS_PER_DEGREE];
}

function polarToCanvas(bearingDeg, lengthPx) {
  return [Math.sin(bearingDeg * RADIANS_PER_DEGREE) * lengthPx, -Math.cos(bearingDeg * RADIANS_PER_DEGREE) * lengthPx];
}

const samples = JSON.parse(getElement("samples").textContent).map(parseSample);
const canvas = getElement("chart");
const context = canvas.getContext("2d");
const slider = getElement("time");

// Without own ship's position, the chart is centered among the tracks.
const allTracks = samples.flatMap((sample) => sample.tracks);
const positionedTracks = allTracks.filter((track) => track.latitude !== null);
const defaultCenter = {
  latitude: computeMedian(positionedTracks.map((track) => track.latitude)) ?? 0,
  longitude: computeMedian(positionedTracks.map((track) => track.longitude)) ?? 0,
};
const rangesM = allTracks
  .filter((track) => track.rangeM !== null || track.latitude !== null)
  .map((track) => track.rangeM ?? Math.hypot(...computeOffsetM(track, defaultCenter)));
let radiusM = Math.max(MIN_INITIAL_RADIUS_M, INITIAL_RADIUS_RATIO * (computeMedian(rangesM) ?? DEFAULT_RANGE_M));
let panPx = [0, 0];
let playbackTimer = null;

function drawPolyline(points, color, dashPattern = []) {
  context.beginPath();
  points.forEach((point) => context.lineTo(...point));
  context.strokeStyle = color;
  context.setLineDash(dashPattern);
  context.stroke();
}

function describeChart({ ownShip, isHeadUp }) {
  if (isHeadUp) return "Head up · relative to own ship";
  if (ownShip.latitude === null) return "North up · own ship has no position";
  return `North up · ${ownShip.latitude.toFixed(5)}°, ${ownShip.longitude.toFixed(5)}°`;
}

function drawRangeRings(pixelsPerMeter) {
  const decadeM = 10 ** Math.floor(Math.log10(radiusM / 2));
  const spacingM = decadeM * [5, 2, 1].find((factor) => factor * decadeM <= radiusM / 2);
  for (let rangeM = spacingM; rangeM < 2 * radiusM; rangeM += spacingM) {
    drawPolyline(Array.from({ length: 73 }, (_, index) => polarToCanvas(5 * index, rangeM * pixelsPerMeter)), "#1f3850");
    context.fillText(formatDistance(rangeM), 4, rangeM * pixelsPerMeter - 4);
  }
}

function drawCoverage(sectors, bowDeg, pixelsPerMeter) {
  const toCanvasAngle = (relativeDeg) => (bowDeg + relativeDeg - 90) * RADIANS_PER_DEGREE;
  for (const [startDeg, endDeg, rangeM, sight] of sectors) {
    context.beginPath();
    context.moveTo(0, 0);
    context.arc(0, 0, rangeM * pixelsPerMeter, toCanvasAngle(startDeg), toCanvasAngle(endDeg));
    context.fillStyle = sight === "clear" ? "#5ae1ff1c" : "#ffbe2826";
    context.fill();
  }
}

// Draw a track, and return the position for its name, or null if it has neither a position nor a bearing.
function drawTrack(track, bearingDeg, trail, projectPosition, pixelsPerMeter) {
  const color = getColor(track.category);
  context.fillStyle = color;
  if (track.latitude === null && bearingDeg === null) return null;
  if (track.latitude === null && track.rangeM === null) {
    const lineEnd = polarToCanvas(bearingDeg, 0.9 * radiusM * pixelsPerMeter);
    drawPolyline([[0, 0], lineEnd], color, [4, 5]);
    return lineEnd;
  }
  const position = track.latitude === null ? polarToCanvas(bearingDeg, track.rangeM * pixelsPerMeter) : projectPosition(track);
  drawPolyline(trail, `${color}77`);
  if (track.course !== null) {
    const vector = polarToCanvas(track.course, track.speedKnots * KNOT_MPS * VECTOR_DURATION_S * pixelsPerMeter);
    drawPolyline([position, addPoints(position, vector)], color);
  }
  context.beginPath();
  context.arc(...position, 4, 0, 2 * Math.PI);
  context.fill();
  return position;
}

// Draw `name` unless it would overlap one of `drawnNames`, and add it to them.
function drawName(name, position, drawnNames) {
  const left = position[0] + 8;
  const right = left + context.measureText(name).width;
  const baseline = position[1] + 4;
  const overlaps = (other) => left < other.right && other.left < right && Math.abs(baseline - other.baseline) < NAME_HEIGHT_PX;
  if (drawnNames.some(overlaps)) return;
  drawnNames.push({ left, right, baseline });
  context.fillText(name, left, baseline);
}

function drawChart(sampleIndex) {
  const sample = samples[sampleIndex];
  const { ownShip } = sample;
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.fillStyle = getColor("muted");
  context.fillText(describeChart(sample), 10, 18);
  context.translate(width / 2 + panPx[0], height / 2 + panPx[1]);

  const center = ownShip.latitude === null ? defaultCenter : ownShip;
  const pixelsPerMeter = Math.min(width, height) / 2 / radiusM;
  const projectPosition = (position) => computeOffsetM(position, center).map((meters) => meters * pixelsPerMeter);
  const bowDeg = sample.isHeadUp ? 0 : ownShip.heading;
  drawRangeRings(pixelsPerMeter);
  if (bowDeg !== null) drawCoverage(sample.sectors, bowDeg, pixelsPerMeter);

  const pastSamples = samples.slice(0, sampleIndex + 1);
  const ownPositions = pastSamples.map((past) => past.ownShip).filter((position) => position.latitude !== null);
  drawPolyline(ownPositions.map(projectPosition), "#ffffff88");
  if (bowDeg !== null) {
    drawPolyline([0, 145, 215, 0].map((angleDeg) => polarToCanvas(bowDeg + angleDeg, 9)), "#fff");
  } else if (ownShip.latitude !== null) {
    context.strokeRect(-4, -4, 8, 8);
  }

  const trails = new Map(sample.tracks.map((track) => [track.id, []]));
  for (const track of pastSamples.flatMap((past) => past.tracks)) {
    if (track.latitude !== null) trails.get(track.id)?.push(projectPosition(track));
  }
  // The tracks are sorted by risk, so the riskiest keep their names where there is no room for all.
  const drawnNames = [];
  for (const track of sample.tracks) {
    const bearingDeg = sample.isHeadUp ? track.relativeBearing : track.bearing;
    const position = drawTrack(track, bearingDeg, trails.get(track.id), projectPosition, pixelsPerMeter);
    if (position) drawName(track.name, position, drawnNames);
  }
}

function updateTrackTable(sample) {
  const tableBody = getElement("tracks");
  tableBody.replaceChildren();
  for (const track of sample.tracks) {
    const row = tableBody.insertRow();
    const cellTexts = [
      track.name,
      formatDistance(track.rangeM),
      formatBearing(track),
      track.speedKnots === null ? "" : `${track.speedKnots.toFixed(1)} kn`,
      formatDistance(track.cpaM),
      formatTcpa(track.tcpaS),
      track.state.replaceAll("_", " "),
    ];
    for (const text of cellTexts) row.insertCell().textContent = text;
    row.cells[0].className = track.category;
  }
  const isComplete = sample.trackCount === sample.tracks.length;
  const message = `The ${sample.tracks.length} riskiest of ${sample.trackCount} tracks; tracks.jsonl has them all.`;
  getElement("track-count").textContent = isComplete ? "" : message;
}

function showSample(sampleIndex = slider.valueAsNumber) {
  slider.value = sampleIndex;
  getElement("clock").textContent = samples[sampleIndex].timeText;
  document.body.style.setProperty("--slider-position", `${(100 * (sampleIndex + 0.5)) / samples.length}%`);
  drawChart(sampleIndex);
  updateTrackTable(samples[sampleIndex]);
}

function showNearestSample(stamp) {
  const gapsS = samples.map((sample) => Math.abs(sample.stamp - stamp));
  showSample(gapsS.indexOf(Math.min(...gapsS)));
}

function togglePlayback() {
  if (playbackTimer === null) {
    playbackTimer = setInterval(() => showSample((slider.valueAsNumber + 1) % samples.length), PLAYBACK_PERIOD_MS);
  } else {
    clearInterval(playbackTimer);
    playbackTimer = null;
  }
  getElement("play").textContent = playbackTimer === null ? "Play" : "Pause";
}

function scaleRadius(factor) {
  radiusM *= factor;
  showSample();
}

function setPan(offsetPx) {
  panPx = offsetPx;
  drawChart(slider.valueAsNumber);
}

getElement("play").onclick = togglePlayback;
getElement("zoom-in").onclick = () => scaleRadius(1 / ZOOM_FACTOR);
getElement("zoom-out").onclick = () => scaleRadius(ZOOM_FACTOR);
canvas.onpointermove = (event) => {
  if (event.buttons) setPan(addPoints(panPx, [event.movementX, event.movementY]));
};
canvas.ondblclick = () => setPan([0, 0]);
slider.oninput = () => showSample();
window.onresize = () => showSample();

const encounterRows = document.querySelectorAll("tr[data-stamp]");
for (const row of encounterRows) {
  row.onclick = () => {
    showNearestSample(Number(row.dataset.stamp));
    canvas.scrollIntoView({ block: "nearest" });
  };
}
showNearestSample(encounterRows.length ? Number(encounterRows[0].dataset.stamp) : samples.at(-1).stamp);
