// Runs the test vectors of `server_train export --vectors` against the published bundle. Returns what differs.
import { Bundle } from "./bundle";
import { Edition } from "./edition";
import { fetchUpdate } from "./repository";
import type { Entry, Live } from "./types";

interface Case {
  history: string[];
  k: number;
  context: { latitude?: number; longitude?: number; within_km?: number; time: string };
  only?: string[];
  category?: string;
  expected?: [string, number][];
}

export async function check(vectors: { tolerance: number; entries: Entry[]; live: Live; cases: Case[] }) {
  const edition = await Edition.open(await Bundle.open((await fetchUpdate(undefined))!.files), vectors.entries, "UTC");
  edition.live = vectors.live;
  const failures: string[] = [];
  for (const [number, { history, k, context, only, category, expected = [] }] of vectors.cases.entries()) {
    const { latitude, longitude, within_km: withinKm, time } = context;
    const place = latitude === undefined ? undefined : { latitude, longitude: longitude! };
    const found = await edition.rank({
      history,
      interests: [],
      k,
      context: { place, withinKm, time: Date.parse(time), category: category && `category=${category.toLowerCase()}` },
      allows: ({ item }) => !history.includes(item) && (only?.includes(item) ?? true),
    });
    const scoreOf = new Map(expected);
    const close = (score: number, other = NaN) => Math.abs(score - other) <= vectors.tolerance;
    const wrong = found.findIndex(({ row, score }, at) => {
      const own = scoreOf.get(edition.services[row].item) ?? (expected.length === k ? expected[k - 1][1] : NaN);
      return !close(score, own) || !close(score, expected[at]?.[1]);
    });
    if (wrong >= 0) failures.push(`case ${number}, place ${wrong}: ${edition.services[found[wrong].row].item}`);
    else if (found.length !== expected.length) failures.push(`case ${number}: ${found.length} of ${expected.length}`);
  }
  return failures;
}
