// Drawing a pose, with the colours and conventions of report/marks.py. Angles are in degrees.

const ANSWER = "#ffc800", LABELS = "#46c8ff", OUTLINE = "#141414", OWN_LEFT = "#f03c3c", UP = "#3cdc5a";
// The ground is seen from a little above, so a circle on it is this flat.
const FLATNESS = 0.42;
// The eye is this many lengths of the front axis away, which makes what is nearer plainly larger.
const EYE_DISTANCE = 6;

const sin = (degrees) => Math.sin((degrees * Math.PI) / 180);
const cos = (degrees) => Math.cos((degrees * Math.PI) / 180);
const around = (count) => Array.from({ length: count }, (_, index) => (360 * index) / count);

/** A canvas's context, cleared, in CSS pixels and as sharp as the screen. */
export function cleared(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineJoin = pen.lineCap = "round";
  return pen;
}

function trace(pen, points, closed) {
  pen.beginPath();
  points.forEach((point) => pen.lineTo(...point));
  if (closed) pen.closePath();
}

function stroke(pen, colour, width) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
}

function line(pen, points, colour, width, closed = false) {
  trace(pen, points, closed);
  stroke(pen, OUTLINE, width + 2);
  stroke(pen, colour, width);
}

/** Several outlines as one shape, with one dark edge. */
function solid(pen, colour, ...outlines) {
  for (const [shade, width] of [[OUTLINE, 4], [colour, 1]]) {
    for (const points of outlines) {
      trace(pen, points, true);
      Object.assign(pen, { fillStyle: shade }).fill();
      stroke(pen, shade, width);
    }
  }
}

/** From the object's frame (its own left, up, its front) to the camera's (right, down, away). */
export function rotate({ azimuth, elevation, roll }, [left, up, front]) {
  const x = cos(azimuth) * left - sin(azimuth) * front, level = sin(azimuth) * left + cos(azimuth) * front;
  const y = cos(elevation) * up - sin(elevation) * level, z = sin(elevation) * up + cos(elevation) * level;
  return [cos(roll) * x - sin(roll) * y, -(sin(roll) * x + cos(roll) * y), -z];
}

function axisLength([x1, y1, x2, y2]) {
  const sides = [x2 - x1, y2 - y1];
  return Math.max(0.48 * Math.min(Math.max(...sides), 1.3 * Math.min(...sides)), 40);
}

/** An ellipse at the foot of the box, and an arrow that points down at 0, toward the viewer, and left at 90. */
export function drawArrow(pen, box, azimuth, rival, floor) {
  const radius = Math.min(0.75 * axisLength(box), 170);
  const centre = [(box[0] + box[2]) / 2, Math.min(box[3] - 0.3 * radius * FLATNESS, floor - radius * FLATNESS - 10)];
  const at = (angle, share = 1) => [
    centre[0] - share * radius * sin(angle),
    centre[1] + share * radius * FLATNESS * cos(angle),
  ];
  line(pen, around(72).map((angle) => at(angle)), "#fff", 2, true);
  for (const angle of around(8)) line(pen, [at(angle, 0.93), at(angle)], "#fff", 2);
  if (rival !== null) {
    pen.setLineDash([1, 8]);
    line(pen, [centre, at(rival, 0.9)], "#fff", 3);
    pen.setLineDash([]);
  }
  // The head keeps its shape on the screen, so that a foreshortened arrow stays readable.
  const tip = at(azimuth), length = Math.hypot(tip[0] - centre[0], tip[1] - centre[1]), head = 0.24 * radius;
  const [dx, dy] = [(tip[0] - centre[0]) / length, (tip[1] - centre[1]) / length];
  const side = [[-0.25 * length, 0.2 * head], [length - head, 0.2 * head], [length - head, 0.65 * head]];
  const outline = [...side, [length, 0], ...side.map(([along, across]) => [along, -across]).reverse()];
  solid(pen, ANSWER, outline.map(([a, b]) => [centre[0] + a * dx - b * dy, centre[1] + a * dy + b * dx]));
}

/** From the middle of the box: a solid arrow for the front, and two short lines for up and the object's own left. */
export function drawAxes(pen, box, pose) {
  const length = Math.min(axisLength(box), 230), centre = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
  const project = (point) => {
    const [x, y, z] = rotate(pose, point), scale = (length * EYE_DISTANCE) / (EYE_DISTANCE + z);
    return [centre[0] + scale * x, centre[1] + scale * y];
  };
  const disc = (distance, radius) => around(24).map((a) => project([radius * cos(a), radius * sin(a), distance]));
  const tube = (a, b) => [a, b, ...a.map((point, i) => [point, a.at(i - 1), b.at(i - 1), b[i]])];
  line(pen, around(72).map((angle) => project([sin(angle), 0, cos(angle)])), "#ffffffcc", 1.5, true);
  line(pen, [centre, project([0.55, 0, 0])], OWN_LEFT, 4);
  line(pen, [centre, project([0, 0.55, 0])], UP, 4);
  const shaft = tube(disc(0, 0.035), disc(0.72, 0.035)), base = disc(0.72, 0.11), head = tube(base, disc(1, 0));
  // An arrow that points away shows the dark back of its head.
  const pointsAway = rotate(pose, [0, 0, 1])[2] > 0;
  const parts = pointsAway ? [[ANSWER, head], ["#806400", [base]], [ANSWER, shaft]] : [[ANSWER, shaft], [ANSWER, head]];
  for (const [colour, outlines] of parts) solid(pen, colour, ...outlines);
}

/** The circle from above, with the camera at the bottom: the labels in each sector, the density, and the azimuth. */
export function drawDial(canvas, coverage, density, azimuth) {
  const pen = cleared(canvas), half = canvas.clientWidth / 2, radius = half - 6;
  const at = (angle, share) => [half - share * radius * sin(angle), half + share * radius * cos(angle)];
  const most = Math.max(...coverage, 3), sector = 360 / coverage.length;
  pen.lineCap = "butt";
  coverage.forEach((count, index) => {
    pen.globalAlpha = count ? 0.35 + (0.65 * count) / most : 1;
    pen.beginPath();
    pen.arc(half, half, radius, ...[-0.46, 0.46].map((end) => (((index + end) * sector + 90) * Math.PI) / 180));
    stroke(pen, count ? LABELS : "#363c48", 9);
  });
  Object.assign(pen, { globalAlpha: 1, lineCap: "round", font: "10px system-ui", textAlign: "center" });
  if (density) {
    trace(pen, density.map((value, index) => at((360 * index) / density.length, 0.12 + 0.7 * Math.sqrt(value))), true);
    Object.assign(pen, { fillStyle: "#ffc80038" }).fill();
  }
  Object.assign(pen, { fillStyle: "#a0a7b5", textBaseline: "middle" });
  // A word under the arrow could not be read.
  for (const angle of around(4).filter((angle) => azimuth === null || cos(angle - azimuth) < cos(28))) {
    pen.fillText(angle || "camera", ...at(angle, 1 - (angle % 180 ? 19 : 15) / radius));
  }
  if (azimuth === null) return;
  line(pen, [at(azimuth, 0), at(azimuth, 0.75)], ANSWER, 3);
  solid(pen, ANSWER, [at(azimuth, 0.92), at(azimuth - 8, 0.72), at(azimuth + 8, 0.72)]);
}
