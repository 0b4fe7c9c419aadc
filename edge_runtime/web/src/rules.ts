// Eligibility and boost: the twin of eligibility.py and live.py, held to them by the test vectors.
import type { Context, Place, Reading, Service } from "./types";

const EARTH_KM = 6371.0088;
const SKEW_MS = 120_000;
const ROOM = ["available", "free", "free_spaces"];

export const interestBoost = (historyLength: number): number => 12 / (1 + historyLength / 5);

export function kilometres({ latitude, longitude }: Service, place: Place | undefined): number | undefined {
  if (!place || latitude === undefined || longitude === undefined) return undefined;
  const radians = Math.PI / 180;
  const half = (degrees: number) => Math.sin((degrees * radians) / 2) ** 2;
  const across = Math.cos(latitude * radians) * Math.cos(place.latitude * radians) * half(longitude - place.longitude);
  return 2 * EARTH_KM * Math.asin(Math.min(1, Math.sqrt(half(latitude - place.latitude) + across)));
}

/** Of an SD's own reading and an update with the same name, the later counts, until it is stale. */
export function freshReadings(
  service: Service,
  updates: Record<string, Reading> | undefined,
  time: number | undefined,
) {
  if (time === undefined || !(service.live || updates)) return [];
  const all = [...Object.entries(service.live ?? {}), ...Object.entries(updates ?? {})];
  const latest = new Map(all.sort(([, a], [, b]) => Date.parse(a.time) - Date.parse(b.time)));
  return [...latest].filter(([, { time: taken, ttl_s = 300 }]) => {
    const age = time - Date.parse(taken);
    return -SKEW_MS <= age && age < ttl_s * 1000;
  });
}

/** Minus infinity for a service that the context does not allow. Opening hours are judged apart. */
export function boostOf(service: Service, context: Context, readings: [string, Reading][]): number {
  const km = kilometres(service, context.place);
  const hidden =
    service.available === false ||
    (km !== undefined && km > Math.min(context.withinKm ?? Infinity, service.radius_km ?? Infinity)) ||
    (context.time !== undefined && Date.parse(service.valid_until ?? "") <= context.time) ||
    readings.some(([name, { value }]) => ROOM.includes(name) && (value === 0 || value === false));
  if (hidden) return -Infinity;
  const { latency_ms = 100, availability = 0.99 } = service.qos ?? {};
  const quality = 5 * (availability - 0.99) - 0.2 * Math.log((100 + latency_ms) / 200);
  return quality - Math.log1p(km ?? 0) - 0.05 * Math.log1p(service.price ?? 0);
}
