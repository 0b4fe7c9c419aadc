// The page: reads the controls, asks the edition, and shows the answer.
import { card, element, labelOf, titleOf } from "./cards";
import { instantOf } from "./clock";
import type { Edition, Request } from "./edition";
import { Memory } from "./memory";
import { type Context, listOf, type Place, type Service } from "./types";
import { keepCurrent } from "./updates";

const RESULTS = 12;
const INTERESTS = 24;
const IDLE_S = 60;

const byId = <T extends HTMLElement = HTMLInputElement>(id: string) => document.getElementById(id) as T;
const [search, place, within, category, time] = ["search", "place", "within", "category", "time"].map(
  byId<HTMLInputElement>,
);

// After the #, so that it is sent to no server: #kiosk=52.67,-8.57&idle=60
const options = new URLSearchParams(location.hash.slice(1));
const kiosk = options.get("kiosk");
const memory = new Memory(kiosk === null ? localStorage : undefined);
let edition: Edition | undefined;
let drawn = Promise.resolve();

const plain = (text: string) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const texts = new WeakMap<Service, string>();

function matches(service: Service, words: string[]): boolean {
  if (!texts.has(service)) {
    const parts = [titleOf(service), service.description, service.category, service.tags, service.provider];
    texts.set(service, plain(parts.flatMap(listOf).join(" ")));
  }
  return words.every((word) => texts.get(service)!.includes(word));
}

/** Coordinates, or the name of a listed service: asking a geocoder would give the place away. */
function placeOf(typed: string, { services, listed }: Edition): (Place & { name: string }) | undefined {
  const [, latitude, longitude] = (typed.match(/^(-?\d+(?:\.\d+)?)\s*[,; ]\s*(-?\d+(?:\.\d+)?)$/) ?? []).map(Number);
  if (Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180) return { latitude, longitude, name: typed };
  const wanted = plain(typed);
  const found = services.find(
    (one, row) => listed[row] && one.latitude !== undefined && plain(titleOf(one)).includes(wanted),
  );
  return found && { latitude: found.latitude!, longitude: found.longitude!, name: titleOf(found) };
}

function contextOf(edition: Edition): Context {
  const typed = (kiosk ?? place.value).trim();
  const near = typed ? placeOf(typed, edition) : undefined;
  const now = Math.floor(Date.now() / 10_000) * 10_000; // so that a run of taps shares one context
  const trusted = now >= Date.parse(edition.bundle?.manifest.created ?? "2027-01-01") - 3_600_000;
  const where = near ? `near ${kiosk ? "here" : near.name}` : typed ? `no place matches “${typed}”` : "anywhere";
  byId("context-summary").textContent = `${where}, ${time.value.replace("T", " ") || "now"}`;
  return {
    place: near,
    withinKm: Number(within.value) || undefined,
    category: category.value || undefined,
    time: time.value && time.validity.valid ? instantOf(time.value, edition.timezone) : trusted ? now : undefined,
  };
}

function button(label: string, properties: Partial<HTMLButtonElement>, ...change: Parameters<Memory["set"]>) {
  const onclick = () => {
    memory.set(...change);
    redraw();
  };
  return element(
    "button",
    { type: "button", id: `${change[0]} ${change[1]} ${properties.className}`, onclick, ...properties },
    label,
  );
}

const commonest = ({ categories }: Edition) =>
  [...categories.keys()].sort((a, b) => categories.get(b)!.size - categories.get(a)!.size);

async function draw(edition: Edition): Promise<void> {
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  const hidden = new Set([...memory.dismissed, ...(words.length ? [] : memory.history)]);
  const allows = (service: Service) => !hidden.has(service.item) && (!words.length || matches(service, words));
  const request: Request = {
    history: memory.history,
    interests: memory.interests,
    context: contextOf(edition),
    k: RESULTS,
    allows,
  };
  const found = await edition.rank(request);

  const focused = document.activeElement?.id;
  const cards = found.map((ranked) => {
    const { item } = edition.services[ranked.row];
    const [title, used] = [titleOf(edition.services[ranked.row]), memory.history.includes(item)];
    const label = used ? "I no longer use this" : "I use this";
    return card(edition, ranked, request, [
      button(label, { className: used ? "unuse" : "use", ariaLabel: `${label}: ${title}` }, "history", item, !used),
      button("Not for me", { className: "dismiss", ariaLabel: `Not for me: ${title}` }, "dismissed", item, true),
    ]);
  });
  const used = memory.history.toReversed().map((item) => {
    const title = titleOf(edition.services[edition.rowOf.get(item) ?? -1] ?? { item });
    return button(`${title} ×`, { ariaLabel: `Forget ${title}` }, "history", item, false);
  });
  const interests = [...new Set([...commonest(edition).slice(0, INTERESTS), ...memory.interests])].map((token) => {
    const chosen = memory.interests.includes(token);
    return button(labelOf(token), { ariaPressed: `${chosen}` }, "interests", token, !chosen);
  });
  byId("results").replaceChildren(...cards);
  for (const [id, chips] of Object.entries({ used, interests })) {
    byId(id).replaceChildren(...chips);
    byId(`${id}-section`).hidden = !chips.length;
  }
  byId("results-title").textContent = words.length ? "Matches" : "Recommended";
  byId("message").textContent = found.length ? "" : "Nothing fits here and now. Try other words, or a wider distance.";
  if (focused && document.activeElement === document.body)
    (byId(focused) ?? byId("results-title")).focus({ preventScroll: true });
}

/** One at a time: a session cannot run twice at once. */
function redraw(): Promise<void> {
  drawn = drawn
    .then(() => edition && draw(edition))
    .catch((error) => void (byId("message").textContent = `Cannot rank: ${error.message}`));
  return drawn;
}

function forget(): void {
  memory.forget();
  for (const field of [search, place, within, category, time]) field.value = "";
  redraw();
}

function locate(): void {
  navigator.geolocation.getCurrentPosition(
    ({ coords }) => {
      place.value = `${coords.latitude.toFixed(4)}, ${coords.longitude.toFixed(4)}`;
      redraw();
    },
    () => (byId("context-summary").textContent = "no location from this device; type a place"),
    { timeout: 20_000 },
  );
}

function show(next: Edition): Promise<void> {
  if (next !== edition) {
    const chosen = category.value;
    const tokens = commonest(next).slice(0, 500).sort();
    category.replaceChildren(
      new Option("All", ""),
      ...tokens.map((token) => new Option(labelOf(token), token, false, token === chosen)),
    );
  }
  edition = next;
  return redraw();
}

function report(status: string): void {
  byId("status").textContent = status;
  if (!edition) byId("message").textContent = status;
  redraw(); // time has passed, too
  if (isSecureContext) navigator.serviceWorker?.register("worker.js").catch(() => {});
}

if (kiosk !== null) {
  place.parentElement!.hidden = byId("locate").hidden = true;
  let timer = 0;
  for (const event of ["click", "input", "keydown", "scroll"]) {
    const wait = () => {
      clearTimeout(timer);
      timer = setTimeout(forget, 1000 * (Number(options.get("idle")) || IDLE_S));
    };
    addEventListener(event, wait, true);
  }
}
byId("insecure").hidden = isSecureContext;
byId("forget").onclick = forget;
byId("locate").onclick = locate;
for (const field of [search, place, within, category, time]) field.oninput = redraw;
addEventListener("storage", () => {
  memory.load();
  redraw();
});
addEventListener("hashchange", () => location.reload());
keepCurrent(show, report);
