// Opening hours, by the opening_hours.js library. It is loaded only for a catalogue that has some.
import OpeningHours from "opening_hours";
import { wallClock } from "./clock";
import type { Service } from "./types";

const DAY_MS = 86_400_000;

export type Opening = { closed: boolean; text: string };

const UNKNOWN: Opening = { closed: false, text: "opening hours unknown" };
const parsed = new Map<string, OpeningHours | null>();
const answers = new Map<string, Opening>();
let answersAt = 0;

function parse({ opening_hours: hours = "", country, latitude, longitude }: Service): OpeningHours | null {
  const where = {
    lat: `${latitude ?? ""}`,
    lon: `${longitude ?? ""}`,
    address: { country_code: country?.toLowerCase(), state: "" },
  };
  // A country that the library lacks loses only its holidays.
  const ordinary = hours.replace(/,\s*[PS]H\b|\b[PS]H\s*,/g, "").replace(/(^|;)\s*[PS]H\b[^;]*/g, "");
  for (const text of [hours, ordinary]) {
    try {
      const found = new OpeningHours(text, where as never);
      found.getState();
      return found;
    } catch {}
  }
  return null;
}

function evaluate(hours: OpeningHours, time: number, zone: string): Opening {
  const local = new Date(wallClock(time, zone).toISOString().slice(0, 16));
  if (hours.getUnknown(local)) return UNKNOWN;
  if (!hours.getState(local)) return { closed: true, text: "closed" };
  const end = hours.getNextChange(local, new Date(local.getTime() + DAY_MS));
  const soon = end && end.getTime() - local.getTime() < DAY_MS;
  return { closed: false, text: soon ? `open until ${end.toTimeString().slice(0, 5)}` : "open" };
}

export function opening(service: Service, time: number, deploymentZone: string): Opening {
  const solar = /sun(rise|set)|dawn|dusk/.test(service.opening_hours!) ? [service.latitude, service.longitude] : "";
  const zone = service.timezone ?? deploymentZone;
  const key = `${service.opening_hours}\n${service.country}\n${zone}\n${solar}`;
  if (time !== answersAt) answers.clear();
  answersAt = time;
  if (!parsed.has(key)) parsed.set(key, parse(service));
  if (!answers.has(key)) {
    try {
      answers.set(key, evaluate(parsed.get(key)!, time, zone));
    } catch {
      answers.set(key, UNKNOWN); // hours that do not parse, or a zone that the browser lacks
    }
  }
  return answers.get(key)!;
}
