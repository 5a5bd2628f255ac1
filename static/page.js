// Conveniences. Every page works without them.

document.addEventListener("change", (event) => event.target.closest("[data-submit-on-change]")?.requestSubmit());

document.addEventListener("click", (event) => {
  if (!event.target.closest("a, button, input, summary") && !getSelection().toString()) {
    event.target.closest("[data-row-link]")?.querySelector("a")?.click();
  }
});

function reloadLink(text) {
  return Object.assign(document.createElement("button"), {
    type: "button", className: "link", textContent: text, onclick: () => location.reload(),
  });
}

// A page never loads again by itself while someone fills in a form.
let isTypedIn = false;
document.addEventListener("input", () => (isTypedIn = true));

function reloadUnlessInUse(banner) {
  const isInUse = isTypedIn || document.querySelector("details[open] > form, :is(input, select, textarea):focus");
  if (!isInUse) return location.reload();
  banner.removeAttribute("data-progress");
  banner.replaceChildren("There may be newer figures. ", reloadLink("Reload"));
}

// While background work runs, move its bar, and reload once there is something new to show.
async function follow(banner) {
  const work = await fetch(banner.dataset.progress).then((reply) => reply.json(), () => null);
  if (work && work.stage !== banner.dataset.stage) {
    const isAForm = document.querySelector("main form[method=post]:not(details *) .field");
    return isAForm ? banner.remove() : reloadUnlessInUse(banner);
  }
  if (work?.percent) banner.querySelector("progress").value = work.percent;
  setTimeout(follow, 1000, banner);
}

document.querySelectorAll("[data-progress]").forEach(follow);
document.querySelectorAll("[data-reload]").forEach((banner) => setTimeout(reloadUnlessInUse, 5000, banner));

// What is slow must not hold up a page. It is fetched from each [data-fragment], and fills the [data-slot]s that it names.
async function fill(address, holders, waitMs) {
  const reply = await fetch(address).catch(() => null);
  const html = await reply?.text().catch(() => null);
  const fragment = new DOMParser().parseFromString(html ?? "", "text/html");
  if (!reply?.ok || reply.redirected || typeof html !== "string") {
    const why = fragment.querySelector("[data-problem]")?.textContent ?? "";
    for (const holder of holders) {
      for (const slot of holder.matches("[data-slot]") ? [holder] : holder.querySelectorAll("[data-slot]")) {
        const note = Object.assign(document.createElement("span"), { className: "failed" });
        note.append(`This could not be loaded. ${why} `, reloadLink("Try again"));
        slot.replaceChildren(note);
      }
    }
  } else {
    if (fragment.querySelector("[data-pending]")) setTimeout(fill, waitMs, address, holders, 2 * waitMs);
    for (const slot of fragment.querySelectorAll("[data-slot]")) {
      document.querySelector(`[data-slot="${slot.dataset.slot}"]`)?.replaceChildren(...slot.childNodes);
    }
  }
  holders.forEach((holder) => holder.removeAttribute("aria-busy"));
}

const holders = [...document.querySelectorAll("[data-fragment]")];
holders.forEach((holder) => holder.setAttribute("aria-busy", "true"));
for (const address of new Set(holders.map((holder) => holder.dataset.fragment))) {
  fill(address, holders.filter((holder) => holder.dataset.fragment === address), 3000);
}

// A page that has no dates of its own passes on those that were last chosen in this tab.
function passOnDates(search) {
  if (!search.dataset.datedPaths) {
    const chosen = [...search.querySelectorAll("[type=hidden]")].map(({ name, value }) => [name, value]);
    return addEventListener("pageshow", () => (sessionStorage.dates = new URLSearchParams(chosen)));
  }
  const dates = new URLSearchParams(sessionStorage.dates ?? "");
  const paths = search.dataset.datedPaths.split(" ");
  for (const [name, value] of dates) {
    search.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  for (const link of dates.size ? document.links : []) {
    if (link.origin === location.origin && paths.includes(link.pathname) && !/[?&](window|start|end)=/.test(link.search)) {
      link.search += `${link.search ? "&" : ""}${dates}`;
    }
  }
}

document.querySelectorAll("[data-dated-paths]").forEach(passOnDates);

// On a phone the current tab may be out of sight.
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
