// The large picture: what part of it shows, its boxes, and the pointer. Boxes are in pixels of the whole picture.

import { cleared, drawArrow, drawAxes } from "./marks.js";

// In pixels of the screen.
const GRIP = 9, SMALLEST_BOX = 8, MARGIN = 14;
const DEGREES_A_PIXEL = 0.4;
// Zoomed in, the box takes this share of the stage, unless that would blow its pixels up too far.
const BOX_SHARE = 0.7, MOST_ZOOM = 6;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Stage {
  /** `turn(azimuth, elevation)` is called with changes of the angles, and `boxed(box)` with a finished box. */
  constructor(canvas, { turn, boxed }) {
    Object.assign(this, { canvas, turn, boxed, scene: null, drag: null });
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", () => this.release());
    canvas.addEventListener("pointercancel", () => this.cancel());
  }

  /** A scene has image, size, box, others, pose, rival, tilted, whole and drawing. */
  show(scene) {
    if (scene?.image !== this.scene?.image) this.drag = null;
    this.scene = scene;
    this.draw();
  }

  /** Where the picture's corner is on the screen, and its scale. */
  get view() {
    const { size, box, whole, drawing } = this.scene, room = [this.canvas.clientWidth, this.canvas.clientHeight];
    let scale = Math.min(...room.map((side, axis) => (side - 2 * MARGIN) / size[axis]));
    if (box && !whole && !drawing) {
      const fitting = Math.min(...room.map((side, axis) => (BOX_SHARE * side) / (box[axis + 2] - box[axis])));
      scale = Math.max(scale, Math.min(fitting, MOST_ZOOM));
    }
    const corner = room.map((side, axis) => {
      const spare = side - scale * size[axis];
      if (!box || spare > MARGIN) return spare / 2;
      return clamp((side - scale * (box[axis] + box[axis + 2])) / 2, spare - MARGIN, MARGIN);
    });
    return { corner, scale };
  }

  /** The part of a box that is in the picture. */
  onScreen(box) {
    const { corner, scale } = this.view;
    return box.map((value, edge) => corner[edge % 2] + scale * clamp(value, 0, this.scene.size[edge % 2]));
  }

  inPicture(event) {
    const { corner, scale } = this.view;
    return [event.offsetX, event.offsetY].map((at, axis) => clamp((at - corner[axis]) / scale, 0, this.scene.size[axis]));
  }

  /** Which of the box's edges, counted x1, y1, x2, y2, the pointer would take hold of. */
  edgesAt(event) {
    if (!this.scene.box) return [];
    const box = this.onScreen(this.scene.box), point = [event.offsetX, event.offsetY];
    if (point.some((at, axis) => at < box[axis] - GRIP || at > box[axis + 2] + GRIP)) return [];
    return [0, 1].flatMap((axis) => [axis, axis + 2].find((edge) => Math.abs(point[axis] - box[edge]) <= GRIP) ?? []);
  }

  press(event) {
    if (!this.scene || event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    const point = this.inPicture(event), edges = this.edgesAt(event);
    if (this.scene.drawing) this.drag = { box: [...point, ...point], edges: [2, 3] };
    else if (edges.length) this.drag = { box: [...this.scene.box], edges };
    else this.drag = { from: [event.offsetX, event.offsetY] };
  }

  move(event) {
    if (!this.scene) return;
    const { drag } = this;
    if (!drag) {
      const sides = this.edgesAt(event).map((edge) => "wnes"[edge]).reverse().join("");
      this.canvas.style.cursor = this.scene.drawing ? "crosshair" : sides ? `${sides}-resize` : "grab";
    } else if (drag.box) {
      const point = this.inPicture(event);
      for (const edge of drag.edges) drag.box[edge] = point[edge % 2];
      drag.moved = true;
      this.draw();
    } else {
      // As on a turntable, the near side follows the pointer.
      const [across, down] = [event.offsetX - drag.from[0], event.offsetY - drag.from[1]];
      drag.from = [event.offsetX, event.offsetY];
      this.turn(-across * DEGREES_A_PIXEL, this.scene.tilted ? down * DEGREES_A_PIXEL : 0);
    }
  }

  /** The box under the pointer, with its corners in order. */
  get dragged() {
    if (!this.drag?.moved) return null;
    const [x1, y1, x2, y2] = this.drag.box.map(Math.round);
    return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  }

  release() {
    const box = this.dragged;
    this.drag = null;
    if (box && Math.min(box[2] - box[0], box[3] - box[1]) * this.view.scale >= SMALLEST_BOX) this.boxed(box);
    else this.draw();
  }

  cancel() {
    this.drag = null;
    this.draw();
  }

  draw() {
    const pen = cleared(this.canvas);
    if (!this.scene) return;
    const { image, size, others, pose, rival, tilted, drawing } = this.scene;
    const rectangle = ([x1, y1, x2, y2]) => [x1, y1, x2 - x1, y2 - y1];
    const whole = this.onScreen([0, 0, ...size]), own = this.dragged ?? (drawing ? null : this.scene.box);
    const box = own ? this.onScreen(own) : whole;
    pen.drawImage(image, ...rectangle(whole));
    Object.assign(pen, { strokeStyle: "#ffffff88", lineWidth: 1 }).setLineDash([4, 4]);
    for (const other of others) pen.strokeRect(...rectangle(this.onScreen(other)));
    pen.setLineDash([]);
    if (own) {
      pen.beginPath();
      for (const part of [whole, box]) pen.rect(...rectangle(part));
      Object.assign(pen, { fillStyle: "#10121660" }).fill("evenodd");
      Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1.5 }).strokeRect(...rectangle(box));
      Object.assign(pen, { strokeStyle: "#141414", fillStyle: "#fff" });
      for (const x of [box[0], box[2]]) {
        for (const y of [box[1], box[3]]) {
          pen.fillRect(x - 5, y - 5, 10, 10);
          pen.strokeRect(x - 5, y - 5, 10, 10);
        }
      }
    }
    if (drawing || !pose) return;
    if (tilted) drawAxes(pen, box, pose);
    else drawArrow(pen, box, pose.azimuth, rival, this.canvas.clientHeight);
  }
}
