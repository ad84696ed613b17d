// Keeps a page current by fetching it again and changing only what differs, so that focus, typing and scrolling stay
// as they are. Without this script the pages still work, and are reloaded by hand.

const [health, stale, content] = ["health", "stale", "content"].map((id) => document.getElementById(id));
const isLive = "live" in content.dataset;
let timer;
let latest = 0;
let updated = new Date();

// `reorder` is false for the page's own refreshes: a row must not move while someone is about to press its button.
function patch(old, fresh, reorder) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  if ("keep" in old.dataset && "keep" in fresh.dataset) return;
  if (old === document.activeElement && old.nodeName === "INPUT") return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  if (fresh.querySelector(":scope > [data-key]")) return patchRows(old, fresh, reorder);
  const olds = [...old.childNodes];
  const news = [...fresh.childNodes];
  news.forEach((child, i) => (olds[i] ? patch(olds[i], child, reorder) : old.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}

function patchRows(old, fresh, reorder) {
  const rows = new Map([...old.children].map((row) => [row.dataset.key, row]));
  const wanted = [...fresh.children].map((row) => {
    const existing = rows.get(row.dataset.key);
    if (existing) patch(existing, row, reorder);
    return existing ?? row;
  });
  if (!reorder && old.matches(":focus-within, :hover")) return;
  if (wanted.length !== rows.size || wanted.some((row, i) => row !== old.children[i])) old.replaceChildren(...wanted);
}

async function fetchPage(part) {
  const options = { headers: { "Armwise-Refresh": part }, signal: AbortSignal.timeout(15000) };
  try {
    const response = await fetch(location.origin + location.pathname + location.search, options);
    return [response.status, new DOMParser().parseFromString(await response.text(), "text/html")];
  } catch {
    return [0, null];
  }
}

async function refresh(asked = false) {
  clearTimeout(timer);
  if (document.hidden) return;
  const turn = ++latest;
  const started = performance.now();
  const whole = isLive || asked;
  const [status, page] = await fetchPage(whole ? "all" : "health");
  if (turn !== latest) return;
  const freshHealth = page?.getElementById("health");
  if (freshHealth) patch(health, freshHealth, true);
  if (!freshHealth) {
    markStale(status === 401 ? "The server no longer accepts your token. Reload to sign in." : "No answer from the server; retrying.");
    Object.assign(document.getElementById("pulse"), { textContent: "Not connected", className: "bad" });
    document.getElementById("lag").textContent = "Lag: unknown";
  } else if (status === 503) {
    markStale("The server cannot read the figures; retrying.");
  } else {
    if (whole) patch(content, page.getElementById("content"), asked);
    content.classList.remove("stale");
    stale.hidden = true;
    updated = new Date();
  }
  // The server has decisions to make: take no more than a tenth of its time.
  timer = setTimeout(refresh, Math.min(Math.max(1000, 10 * (performance.now() - started)), 10000));
}

function markStale(cause) {
  const text = `${cause} What you see is from ${updated.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = false;
  content.classList.toggle("stale", isLive);
  for (const time of content.querySelectorAll("time")) time.textContent = time.title;
}

function show(url, delay) {
  history.replaceState(null, "", url);
  latest++;
  clearTimeout(timer);
  timer = setTimeout(refresh, delay, true);
}

content.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  const url = new URL(location);
  url.searchParams.set("q", target.value);
  url.searchParams.delete("page");
  show(url, 120);
});

// Paging and sorting leave the page where it is scrolled to.
content.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  show(link.href, 0);
});

// A second press while the first is on its way would only be told that the campaign has changed.
let submitted = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted) event.preventDefault();
  submitted = true;
  setTimeout(() => (submitted = false), 10000);
});
addEventListener("pageshow", () => (submitted = false));

document.addEventListener("visibilitychange", () => refresh());
timer = setTimeout(refresh, 1000);
