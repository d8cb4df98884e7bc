// The pages work as plain forms. This makes them answer while you type, and keeps the address in step.

const PAUSE = 250;
const WAITING = 202;
const AS_PAGE = { Accept: "text/html" };
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const live = document.getElementById("live");

function paragraph(className, role, textContent) {
  return Object.assign(document.createElement("p"), { className, role, textContent });
}

function showTrouble(message) {
  live.replaceChildren(paragraph("warning", "alert", message));
}

// Returns a function that shows the form's answer. An essay goes into the browser's history, and never the address.
function follow(form) {
  let timer, request;

  async function update() {
    clearTimeout(timer);
    request?.abort();
    const { signal } = (request = new AbortController());
    const values = new URLSearchParams(new FormData(form));
    const inAddress = new URLSearchParams([...values].filter(([name, value]) => value && name !== "text"));
    const address = `${form.getAttribute("action")}?${inAddress}`;
    const sent = form.method === "post" ? { method: "POST", body: values } : {};
    const state = values.has("text") ? { ...history.state, text: values.get("text") } : null;
    history.replaceState(state, "", address);
    live.ariaBusy = "true";
    try {
      const response = await fetch(address, { ...sent, signal, headers: AS_PAGE });
      if (response.headers.get("content-type").includes("json")) {
        showTrouble((await response.json()).detail);
      } else {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        live.replaceChildren(...page.getElementById("live").childNodes);
        makeMatrixOneStop();
      }
      if (response.status === WAITING) timer = setTimeout(update, PAUSE);
    } catch {
      if (signal.aborted) return;
      showTrouble("The server does not answer. It may have been stopped, and can be started with nli-spark serve.");
    }
    live.ariaBusy = "false";
  }

  form.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    request?.abort();
    live.ariaBusy = String(target.type !== "file");
    if (target.type !== "file") timer = setTimeout(update, target.tagName === "SELECT" ? 0 : PAUSE);
  });
  addEventListener("pageshow", ({ persisted }) => persisted && update());
  return update;
}

async function readUpload(file, maxMegabytes) {
  if (file.size > maxMegabytes * 2 ** 20) {
    const advice = "Pictures are the usual cause. Remove them, or copy the text and paste it into the box.";
    return { detail: `This file is larger than the limit of ${maxMegabytes} MB. ${advice}` };
  }
  return fetch(`try/file?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file })
    .then((response) => response.json())
    .catch(() => ({ detail: "The file could not be sent. Copy its text, and paste that into the box." }));
}

function followEssay(form, update) {
  const { text, file: chooser } = form.elements;
  const answerInView = () => update().then(() => live.firstElementChild.scrollIntoView({ block: "nearest" }));

  function showFileNotes(fileNotes = []) {
    history.replaceState({ ...history.state, fileNotes }, "");
    document.getElementById("file-notes").replaceChildren(...fileNotes.map((note) => paragraph("note", "note", note)));
  }

  // Sending the form as a page would make the browser ask, on Back, whether to send it again.
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    answerInView();
  });
  text.addEventListener("input", () => showFileNotes());
  chooser.addEventListener("change", async () => {
    const [file] = chooser.files;
    if (!file) return;
    const upload = await readUpload(file, chooser.dataset.maxMb);
    chooser.value = ""; // or else the browser would ignore the same file the next time
    showFileNotes(upload.detail ? [] : [`This is the text of ${file.name}.`, ...upload.notes]);
    if (upload.detail) return showTrouble(`${file.name}: ${upload.detail}`);
    text.value = upload.text;
    answerInView();
  });
  if (history.state?.text) {
    text.value = history.state.text;
    showFileNotes(history.state.fileNotes);
    update();
  }
}

// The Tab key stops at one cell of the confusion matrix, and the arrow keys move among the others.
function makeMatrixOneStop() {
  const matrix = document.querySelector("table.confusion");
  const links = [...(matrix?.querySelectorAll("a") ?? [])];
  const stopAt = (stop) => links.forEach((link) => (link.tabIndex = link === stop ? 0 : -1));
  stopAt(links.find((link) => link.hasAttribute("aria-current")) ?? links[0]);
  matrix?.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    const [down, right] = ARROWS[event.key];
    const cell = event.target.closest("td, th");
    const link = matrix.rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + right]?.querySelector("a");
    event.preventDefault();
    if (link) {
      stopAt(link);
      link.focus();
    }
  });
}

async function reloadWhenReady() {
  const response = await fetch(location.href, { method: "HEAD", headers: AS_PAGE });
  if (response.status === WAITING) setTimeout(reloadWhenReady, PAUSE);
  else location.reload();
}

for (const form of document.querySelectorAll("form[data-live]")) {
  const update = follow(form);
  if (form.elements.text) followEssay(form, update);
}
makeMatrixOneStop();
if (document.querySelector("[data-waiting]")) reloadWhenReady();
