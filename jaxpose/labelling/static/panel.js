// The words and figures around the picture. Text from files is only ever set as text.

import { drawDial } from "./marks.js";

const FACING = [
  "faces you", "front left", "faces left", "back left", "faces away", "back right", "faces right", "front right",
];

export const element = (id) => document.getElementById(id);

/** Empty text hides the element. Unchanged text is left alone, so that it can stay selected. */
export function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
  element(id).hidden = !text;
}

const degrees = (angle) => (angle === null ? "–" : `${Math.round(angle)}°`.replace("-", "−"));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quoted = (path) => (/^[\w./:\\-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);

export function showPose(state, pose, suggestion, origin, tilted) {
  write("azimuth", degrees(pose ? pose.azimuth : null));
  write("facing", pose ? FACING[Math.round(pose.azimuth / 45) % 8] : "");
  write("origin", pose ? origin : "");
  element("origin").classList.toggle("changed", origin !== "suggested");
  element("tilt").checked = tilted;
  element("tilts").hidden = !tilted;
  for (const name of ["elevation", "roll"]) write(name, degrees(pose ? pose[name] : null));
  drawDial(element("dial"), state.coverage, pose && suggestion?.density, pose ? pose.azimuth : null);
}

export function showProgress(state) {
  const { labelled, skipped, left, coverage, errors, problems } = state, total = labelled + skipped + left || 1;
  const counts = Object.entries({ labelled, skipped, left }).filter(([name, count]) => count || name !== "skipped");
  write("saved", `${state.canUndo ? "Saved in" : "Labels go to"} ${state.table}`);
  write("progress", counts.map(([name, count]) => `${count.toLocaleString("en")} ${name}`).join(" · "));
  element("bar-labelled").style.width = `${(100 * labelled) / total}%`;
  element("bar-skipped").style.width = `${(100 * skipped) / total}%`;
  write("coverage", `Labels cover ${coverage.filter(Boolean).length} of ${coverage.length} directions`);

  for (const [name, { count, median }] of Object.entries(errors)) {
    write(`${name}-count`, `(${count})`);
    write(`${name}-error`, degrees(median));
  }
  document.querySelectorAll(".given").forEach((cell) => (cell.hidden = !errors.given.count));
  const known = Object.values(errors).some(({ median }) => median !== null);
  write("error-note", known ? "Accepted labels came from the model, so they flatter it." : "It shows after 4 labels.");
  write("offset", state.offset ? `Your front is ${degrees(state.offset)} from the model's. Suggestions follow yours.` : "");

  element("problems").hidden = !state.unreadable;
  const summary = element("problems").querySelector("summary"), title = `${state.unreadable} could not be read`;
  if (summary.textContent !== title) {
    summary.textContent = title;
    const lines = problems.map((text) => Object.assign(document.createElement("li"), { textContent: text }));
    element("problems").querySelector("ul").replaceChildren(...lines);
  }
}

/** What fills the stage in place of a picture, as its mark, title, text and command. */
function message(state, { lost, broken, ready }) {
  if (lost) {
    return ["failed", "jaxpose label has stopped", "Your labels are saved. Run the same command again to go on."];
  }
  if (state.failure) return ["failed", "The model has stopped", `${state.failure} Your labels are saved.`];
  if (broken) return ["failed", "This picture cannot be shown", "It may have been moved or changed. Press S to skip it."];
  if (ready) return null;
  if (state.left) {
    const title = state.category ? `Looking for “${state.category}”` : "Reading the pictures";
    return ["working", title, state.canUndo ? "" : "The first run downloads and compiles the networks, and takes longest."];
  }
  if (state.labelled) {
    const text = `${counted(state.labelled, "object")} labelled. Stop the command with Ctrl-C, then make your model:`;
    return ["done", "All done", text, `jaxpose fit ${quoted(state.table)} --out model.safetensors`];
  }
  if (state.skipped) return ["done", "Nothing is left", "Every object was skipped, so the table has no labels yet."];
  return ["failed", "No picture could be read", state.problems[0]];
}

export function showMessage(state, condition) {
  const [mark, title, text, command] = message(state, condition) ?? [];
  element("message").hidden = !mark;
  element("message-mark").className = mark ?? "";
  Object.entries({ title, text, command }).forEach(([part, words]) => write(`message-${part}`, words ?? ""));
  element("revisit").hidden = !(mark === "done" && state.skipped);
}
