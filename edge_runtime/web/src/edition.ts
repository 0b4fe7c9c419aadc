// One bundle and one feed under one numbering of rows, ready to answer.
import type { Tensor } from "onnxruntime-web/wasm";
import { type Bundle, type Encoded, floats, integers } from "./bundle";
import { momentTokens } from "./clock";
import { boostOf, freshReadings, interestBoost } from "./rules";
import type { Context, Entry, Live, Service } from "./types";

const HISTORY = 10_000;
const EXPLAINED = 256;
const CATEGORY = "category=";

export interface Request {
  history: string[];
  /** Category tokens. */
  interests: string[];
  context: Context;
  k: number;
  allows: (service: Service) => boolean;
}

/** `source` is the history item, or the interest, that did most for it. */
export type Ranked = { row: number; score: number; source?: Service | string };

export class Edition {
  readonly services: Service[];
  readonly rowOf: Map<string, number>;
  readonly listed: boolean[];
  readonly categories: Map<string, Set<number>>;
  live: Live = {};
  hours?: typeof import("./hours");
  private overlay?: Encoded;
  private fixed: Record<string, Tensor> = {};
  private blank: Set<number>;
  private lastBoost?: { key: string; live: Live; boost: Float32Array };

  static async open(bundle: Bundle | undefined, entries: Entry[], timezone: string): Promise<Edition> {
    const edition = new Edition(bundle, entries, bundle?.manifest.timezone ?? timezone);
    if (edition.services.some((service) => service.opening_hours)) edition.hours = await import("./hours");
    if (bundle) {
      const origins = entries.map((entry) => bundle.rowOf.get(entry.item) ?? bundle.services.length);
      const found = (edition.overlay = await bundle.encode(
        entries.map((entry) => entry.tokens),
        origins,
      ));
      const [vector, extra, slot, profile] = bundle.manifest.widths;
      edition.fixed = {
        profile: floats([], 1, 0, profile),
        overlay_vectors: floats(found.vectors.flat(), entries.length, vector),
        overlay_extras: floats(found.extras.flat(), entries.length, extra),
        overlay_slots: integers(found.slots.flat(), entries.length, slot),
        overlay_origin: integers(origins, entries.length),
      };
    }
    return edition;
  }

  private constructor(
    readonly bundle: Bundle | undefined,
    entries: Entry[],
    readonly timezone: string,
  ) {
    this.services = [...(bundle?.services ?? [])];
    this.rowOf = new Map(bundle?.rowOf);
    this.listed = bundle?.listed() ?? [];
    this.blank = new Set(bundle?.array("blank_rows"));
    this.categories = new Map(bundle?.postings(CATEGORY).map(([token, rows]) => [token, new Set(rows)]));
    for (const { item, service, tokens } of entries) {
      const row = this.services.push(service ?? { item }) - 1;
      if (this.rowOf.has(item)) this.listed[this.rowOf.get(item)!] = false;
      this.rowOf.set(item, row);
      this.listed.push(service !== null);
      for (const token of tokens.filter((token) => token.startsWith(CATEGORY))) {
        this.categories.set(token, (this.categories.get(token) ?? new Set<number>()).add(row));
      }
    }
  }

  readings(service: Service, time: number | undefined) {
    return freshReadings(service, Object.hasOwn(this.live, service.item) ? this.live[service.item] : undefined, time);
  }

  opening(service: Service, time: number | undefined) {
    return service.opening_hours && time !== undefined ? this.hours?.opening(service, time, this.timezone) : undefined;
  }

  async rank(request: Request): Promise<Ranked[]> {
    const history = [...new Set(request.history)].filter((item) => this.rowOf.has(item));
    const liked = new Set(request.interests.flatMap((token) => [...(this.categories.get(token) ?? [])]));
    const boost = this.boost(request.context).map((value, row) =>
      value > -Infinity && request.allows(this.services[row])
        ? value + (liked.has(row) ? interestBoost(history.length) : 0)
        : -Infinity,
    );
    const ranked = this.bundle
      ? await this.run(this.bundle, history, request, boost)
      : Array.from(boost, (score, row) => ({ row, score })).sort((a, b) => b.score - a.score || a.row - b.row);
    return ranked.filter((one) => one.score > -Infinity).slice(0, request.k);
  }

  /** A tap changes the history but not the context, so the last one's boost is kept. */
  private boost(context: Context): Float32Array {
    const key = JSON.stringify(context);
    if (this.lastBoost?.key !== key || this.lastBoost.live !== this.live) {
      const chosen = context.category ? (this.categories.get(context.category) ?? new Set()) : undefined;
      const boost = Float32Array.from(this.services, (service, row) =>
        !this.listed[row] || (chosen && !chosen.has(row)) || this.opening(service, context.time)?.closed
          ? -Infinity
          : boostOf(service, context, this.readings(service, context.time)),
      );
      this.lastBoost = { key, live: this.live, boost };
    }
    return this.lastBoost.boost;
  }

  private async run(bundle: Bundle, all: string[], request: Request, boost: Float32Array): Promise<Ranked[]> {
    const size = bundle.services.length;
    const history = all.slice(-HISTORY).filter((item) => !this.blank.has(bundle.rowOf.get(item) ?? -1));
    const known = history.filter((item) => bundle.rowOf.has(item));
    const guests = history.filter((item) => !bundle.rowOf.has(item));
    const stated = await bundle.encode(
      request.interests.map((token) => [token]),
      request.interests.map(() => size),
    );
    const joined = <T>(overlay: T[][], more: T[][]) =>
      [...guests.map((item) => overlay[this.rowOf.get(item)! - size]), ...more].flat();
    const { time } = request.context;
    const moments = time === undefined ? [] : momentTokens(time, this.timezone);
    const context = moments.map((token) => bundle.manifest.contexts.indexOf(token)).filter((at) => at >= 0);
    const [vector, , slot] = bundle.manifest.widths;
    const count = guests.length + request.interests.length;
    const { rows, scores, contributions } = await bundle.session.run({
      ...this.fixed,
      history: integers(
        known.map((item) => bundle.rowOf.get(item)!),
        1,
        known.length,
      ),
      guest_vectors: floats(joined(this.overlay!.vectors, stated.vectors), 1, count, vector),
      guest_slots: integers(joined(this.overlay!.slots, stated.slots), 1, count, slot),
      context: integers(context, 1, context.length),
      boost: floats(boost, 1, boost.length),
      k: integers([Math.min(request.k, boost.length)], 1),
    });
    const used = [...known, ...guests].map((item) => this.services[this.rowOf.get(item)!]);
    const sources = [...used, ...request.interests].slice(-EXPLAINED);
    return Array.from(rows.data as BigInt64Array, (row, at) => {
      const parts = (contributions.data as Float32Array).subarray(at * sources.length, (at + 1) * sources.length);
      const most = Math.max(...parts);
      return {
        row: Number(row),
        score: Number(scores.data[at]),
        source: most > 0 ? sources[parts.indexOf(most)] : undefined,
      };
    });
  }
}
