// The pages work as plain forms. This makes them answer while you type, and keeps the address in step.

const PAUSE = 250;
const WAITING = 202;

function showTrouble(message) {
  const warning = Object.assign(document.createElement("p"), { className: "warning", role: "alert", textContent: message });
  document.getElementById("live").replaceChildren(warning);
}

function follow(form) {
  let timer, request;

  async function update() {
    request?.abort();
    const { signal } = (request = new AbortController());
    const live = document.getElementById("live");
    const values = new URLSearchParams(new FormData(form));
    const inAddress = new URLSearchParams([...values].filter(([name, value]) => value && name !== "text"));
    const address = `${form.getAttribute("action")}?${inAddress}`;
    const sent = form.method === "post" ? { method: "POST", body: values } : {};
    live.ariaBusy = "true";
    try {
      const response = await fetch(address, { ...sent, signal, headers: { Accept: "text/html" } });
      if (response.headers.get("content-type").includes("json")) {
        showTrouble((await response.json()).detail);
      } else {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        live.replaceChildren(...page.getElementById("live").childNodes);
        history.replaceState(null, "", address);
      }
      if (response.status === WAITING) timer = setTimeout(update, PAUSE);
    } catch {
      if (signal.aborted) return;
      showTrouble("The server does not answer. Start it again with nli-spark serve.");
    }
    live.ariaBusy = "false";
  }

  async function upload(input) {
    const [file] = input.files;
    const address = `try/file?${new URLSearchParams({ name: file.name })}`;
    const answer = await fetch(address, { method: "POST", body: file }).then(
      (response) => response.json(),
      () => ({ detail: "The file could not be sent. It may be too large." }),
    );
    if (answer.detail) return showTrouble(answer.detail);
    form.elements[input.dataset.into].value = answer.text;
    update();
  }

  form.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    if (target.dataset.into) {
      if (target.files.length) upload(target);
    } else if (form.checkValidity()) {
      timer = setTimeout(update, target.tagName === "SELECT" ? 0 : PAUSE);
    }
  });
}

document.querySelectorAll("form[data-live]").forEach(follow);
