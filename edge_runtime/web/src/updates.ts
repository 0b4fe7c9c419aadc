// Keeps an edition current. Whatever fails, the last good one goes on ranking.
import { Bundle, loadRuntime } from "./bundle";
import { Edition } from "./edition";
import { type Copy, fetchUpdate, storeCopy, storedCopy } from "./repository";

const EVERY_MS = 60_000;

export function keepCurrent(show: (edition: Edition) => Promise<void>, report: (status: string) => void): void {
  let copy: Copy | undefined;
  let edition: Edition | undefined;
  let busy = false;

  async function adopt(next: Copy): Promise<void> {
    let opened = edition;
    if (!opened || next.model !== copy?.model || next.entries !== copy.entries) {
      const bundle =
        next.model === copy?.model ? edition?.bundle : next.model ? await Bundle.open(next.files) : undefined;
      opened = await Edition.open(bundle, [...next.entries.values()], next.timezone);
      await opened.rank({ history: [], interests: [], context: {}, k: 1, allows: () => true }); // a trial
    }
    opened.live = next.live;
    [copy, edition] = [next, opened];
    await show(opened);
  }

  async function update(): Promise<void> {
    if (busy || document.hidden) return;
    busy = true;
    try {
      // What cannot be read back or opened is fetched again.
      if (!copy)
        await storedCopy()
          .then((kept) => kept && adopt(kept))
          .catch(() => {});
      const next = await fetchUpdate(copy);
      if (next) {
        await adopt(next);
        await storeCopy(next);
      }
      report("Up to date.");
    } catch (error) {
      const cause = error instanceof TypeError ? "the server cannot be reached" : (error as Error).message;
      report(`Not updated: ${cause}.${edition ? " Ranking goes on with what is stored." : ""}`);
    }
    busy = false;
  }

  loadRuntime().catch(() => {}); // beside the model's download; opening the bundle reports a failure
  void update();
  setInterval(update, EVERY_MS);
  addEventListener("online", update);
  document.addEventListener("visibilitychange", update);
}
