// The page's state and its keys. The server holds every label; the page holds only the pose that is being turned.

import { element, showMessage, showPose, showProgress, write } from "./panel.js";
import { Stage } from "./stage.js";

const STEP = 5, FINE_STEP = 1;
const POLL_MS = 1000, WAITING_POLL_MS = 100;

// The server's last answer.
let state = null;
// The object on the screen, with its image and pose. Its suggestion stays as it was first shown.
let current = null;
let lost = false, busy = false, whole = false, tilted = null, poller = null;
// "redraw" or "another", while a box is to be drawn.
let drawing = null;
// By object: the picture on the screen, and the next.
const images = new Map();

const stage = new Stage(element("stage"), {
  turn: (azimuth, elevation) => turn({ azimuth, elevation }),
  async boxed(box) {
    const another = drawing === "another";
    drawing = null;
    await send("box", { id: current.id, box, another });
  },
});

const wrap = (angle) => ((angle % 360) + 360) % 360;
const isReady = () => Boolean(current?.image.naturalWidth) && !lost && !state.failure;

function imageOf(id) {
  if (!images.has(id)) {
    images.set(id, Object.assign(new Image(), { onload: render, onerror: render, src: `picture/${id}` }));
  }
  return images.get(id);
}

function poseOf({ azimuth, elevation, roll }) {
  return { azimuth, elevation: elevation ?? 0, roll: roll ?? 0 };
}

/** The pose in whole degrees, as it is shown and saved. */
function rounded() {
  if (!current?.pose) return null;
  const { azimuth, elevation, roll } = current.pose;
  return { azimuth: wrap(Math.round(azimuth)), elevation: Math.round(elevation), roll: wrap(Math.round(roll) + 180) - 180 };
}

function origin() {
  const azimuth = rounded()?.azimuth;
  return azimuth === current?.suggestion?.azimuth ? "suggested" : azimuth === current.suggestion?.rival ? "rival" : "yours";
}

function receive(answer) {
  // An answer to a poll may arrive after a newer one.
  if (state?.run === answer.run && answer.version < state.version) return;
  state = answer;
  if (tilted === null) tilted = state.hasTilt;
  for (const id of images.keys()) if (!state.shown.some((object) => object.id === id)) images.delete(id);
  const [image] = state.shown.map((object) => imageOf(object.id)), [object] = state.shown;
  if (object?.id !== current?.id) {
    current = object && { image, pose: object.undone && poseOf(object.undone), turned: Boolean(object.undone) };
    drawing = null;
  }
  if (!current) return;
  const kept = String(object.box) === String(current.box) && current.suggestion;
  Object.assign(current, object, { suggestion: kept || object.suggestion });
  if (current.suggestion && !current.turned) current.pose = poseOf(current.suggestion);
}

function hint() {
  if (drawing) return "Drag a box around the object. Esc cancels.";
  if (!current.suggestion) return "Reading the new box…";
  if (current.unfound) return `No “${state.category}” was found. Press B to draw its box, or S to skip.`;
  return state.canUndo || current.turned ? "" : "Turn the arrow until it points the way the object faces, then press Enter.";
}

function render() {
  const ready = isReady(), pose = ready ? rounded() : null;
  const broken = Boolean(current?.image.complete) && !current.image.naturalWidth;
  // The last picture stays for the moment in which the next one loads.
  const loading = Boolean(current) && !current.image.complete && Boolean(stage.scene);
  showMessage(state, { lost, broken, ready: ready || loading });
  if (!state) return;
  showProgress(state);
  showPose(state, pose, current?.suggestion, pose ? origin() : "", tilted);
  element("name").textContent = current?.name ?? "";
  element("name").title = current?.path ?? "";
  write("hint", ready ? hint() : "");
  if (!loading) {
    const rival = ready ? (current.suggestion?.[origin() === "rival" ? "azimuth" : "rival"] ?? null) : null;
    stage.show(ready ? { ...current, pose, rival, tilted, whole, drawing } : null);
  }
  const pressed = { rival: Boolean(pose) && origin() === "rival", zoom: whole, [drawing]: true };
  for (const button of document.querySelectorAll("footer button")) {
    const { action } = button.dataset;
    button.disabled = !isAllowed(action);
    if (!["accept", "skip", "undo"].includes(action)) button.ariaPressed = Boolean(pressed[action]);
  }
}

async function ask(path, options) {
  clearTimeout(poller);
  let answer = null;
  try {
    answer = await (await fetch(path, options)).json();
  } catch {
    // The server has gone, which the page says until it is back.
  }
  lost = !answer;
  if (answer) receive(answer);
  render();
  clearTimeout(poller);
  const waiting = !lost && !state.failure && state.left && (state.shown.length < Math.min(2, state.left) || !current.suggestion);
  poller = setTimeout(() => ask("state"), waiting ? WAITING_POLL_MS : POLL_MS);
  return answer;
}

async function send(action, content = {}) {
  busy = true;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const answer = await ask(action, request).finally(() => (busy = false));
  write("alert", answer?.refusal ?? "");
}

function turn({ azimuth = 0, elevation = 0, roll = 0 }) {
  if (!isReady() || !current.pose) return;
  const { pose } = current;
  // The first press of a key for elevation or roll only brings the axes up.
  if (!tilted && (elevation || roll)) return actions.tilt();
  pose.azimuth += azimuth;
  pose.elevation = Math.min(Math.max(pose.elevation + elevation, -90), 90);
  pose.roll += roll;
  current.turned = true;
  render();
}

const turnTo = (azimuth) => current?.pose && turn({ azimuth: azimuth - current.pose.azimuth });

function draw(kind) {
  drawing = drawing === kind ? null : kind;
  stage.cancel();
  render();
}

const actions = {
  accept() {
    const { azimuth, ...tilts } = rounded(), status = origin() === "suggested" ? "accepted" : "corrected";
    send("confirm", { id: current.id, status, azimuth, ...(tilted && tilts) });
  },
  rival: () => turnTo(current.suggestion[origin() === "rival" ? "azimuth" : "rival"]),
  skip: () => send("skip", { id: current.id }),
  undo: () => send("undo"),
  revisit: () => send("revisit"),
  redraw: () => draw("redraw"),
  another: () => draw("another"),
  cancel: () => draw(null),
  zoom() {
    whole = !whole;
    render();
  },
  tilt() {
    tilted = !tilted;
    render();
  },
};

function isAllowed(action) {
  if (!state || lost || state.failure) return false;
  if (action === "accept" || action === "rival") return isReady() && !drawing && Boolean(current.suggestion);
  if (action === "zoom") return isReady() && Boolean(current.box);
  return { undo: state.canUndo, skip: Boolean(current?.image.complete), revisit: true, tilt: true }[action] ?? isReady();
}

function act(action) {
  if (!busy && isAllowed(action)) actions[action]();
}

const KEYS = {
  enter: "accept", " ": "accept", r: "rival", s: "skip", u: "undo", backspace: "undo",
  b: "redraw", n: "another", z: "zoom", t: "tilt", escape: "cancel",
};
const TURNS = {
  arrowleft: ["azimuth", 1], arrowright: ["azimuth", -1], arrowup: ["elevation", -1], arrowdown: ["elevation", 1],
  q: ["roll", 1], e: ["roll", -1],
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), command = event.ctrlKey || event.metaKey;
  const action = command ? key === "z" && "undo" : KEYS[key];
  // Someone who has tabbed to a control means that control.
  if (event.altKey || (action === "accept" && event.target.matches("button, input, summary"))) return;
  if (action) {
    // A key that is held down must not confirm pictures that nobody has looked at.
    if (!event.repeat) act(action);
  } else if (key in TURNS && !command) {
    turn({ [TURNS[key][0]]: TURNS[key][1] * (event.shiftKey ? FINE_STEP : STEP) });
  } else return;
  event.preventDefault();
});

addEventListener("click", (event) => {
  const action = event.target.closest("button")?.dataset.action;
  if (action) act(action);
  // After a click with the pointer, Enter still accepts.
  if (event.detail) document.activeElement.blur();
});
element("tilt").addEventListener("change", () => state && actions.tilt());

for (const type of ["pointerdown", "pointermove"]) {
  element("dial").addEventListener(type, ({ buttons, offsetX, offsetY, target }) => {
    const half = target.clientWidth / 2;
    if (buttons === 1) turnTo((Math.atan2(half - offsetX, offsetY - half) * 180) / Math.PI);
  });
}
addEventListener("resize", () => state && render());

ask("state");
