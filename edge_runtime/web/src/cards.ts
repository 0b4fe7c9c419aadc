// A result as the user sees it. Providers' text only ever becomes text nodes.
import type { Edition, Ranked, Request } from "./edition";
import { kilometres } from "./rules";
import { listOf, type Reading, type Service, type Values } from "./types";

export const titleOf = (service: Service): string => service.title || service.item;
export const labelOf = (token: string): string => token.slice(token.indexOf("=") + 1).replaceAll("_", " ");

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function valuesOf(service: Service, relation: string): string[] {
  return listOf(service.attributes?.[relation] ?? (service[relation as keyof Service] as Values | undefined));
}

function why(edition: Edition, { row, source }: Ranked, request: Request): string {
  const service = edition.services[row];
  const matched = request.interests.filter((token) => edition.categories.get(token)?.has(row));
  const reasons = matched.map((token) => `matches your interest in ${labelOf(token)}`);
  if (typeof source === "string") return reasons[0] ?? `related to your interest in ${labelOf(source)}`;
  if (source) {
    const shared = edition.bundle!.manifest.relations.flatMap((relation) => {
      const value = valuesOf(service, relation).find((one) => valuesOf(source, relation).includes(one));
      return value ? [`same ${relation === "tags" ? "tag" : relation}: ${value}`] : [];
    });
    reasons.push(`because you use ${titleOf(source)}`, ...shared.slice(0, 1));
  }
  return (
    reasons.join("; ") ||
    (!edition.bundle
      ? "listed"
      : !edition.bundle.rowOf.has(service.item)
        ? "new"
        : edition.bundle.manifest.summary.interactions
          ? "popular"
          : "listed")
  );
}

function readingText([name, { value, time }]: [string, Reading], now: number): string {
  const minutes = Math.max(0, Math.floor((now - Date.parse(time)) / 60_000));
  const shown = typeof value === "boolean" ? (value ? "yes" : "no") : value;
  return `${name.replaceAll("_", " ")}: ${shown} (${minutes ? `${minutes} min ago` : "just now"})`;
}

function link(url: string): Node | string {
  const safe = /^https?:\/\//i.test(url);
  return safe ? element("a", { href: url, rel: "noopener noreferrer", target: "_blank" }, "Website") : url;
}

export function card(edition: Edition, ranked: Ranked, request: Request, actions: HTMLElement[]): HTMLElement {
  const service = edition.services[ranked.row];
  const { place, time } = request.context;
  const km = kilometres(service, place);
  const facts = [
    km === undefined ? undefined : km < 0.995 ? `${Math.round(km * 100) * 10} m` : `${km.toFixed(1)} km`,
    edition.opening(service, time)?.text,
    ...edition.readings(service, time).map((reading) => readingText(reading, time!)),
  ];
  const price = service.price === undefined ? [] : [service.price ? `price ${service.price.toFixed(2)}` : "free"];
  const about = [...listOf(service.category).slice(0, 2), ...listOf(service.provider), ...price].join(" · ");
  const made = element(
    "li",
    {},
    element("h3", {}, titleOf(service)),
    element("p", { className: "about" }, about, ...(service.url ? [about && " · ", link(service.url)] : [])),
    element("div", { className: "facts" }, ...facts.flatMap((fact) => (fact ? [element("span", {}, fact)] : []))),
    element("p", { className: "why" }, why(edition, ranked, request)),
    ...(service.description
      ? [element("p", { className: "about description" }, service.description.slice(0, 300))]
      : []),
    element("div", { className: "actions" }, ...actions),
  );
  made.dataset.item = service.item;
  return made;
}
