// Days in the reader's time zone, as a date field has them: 2026-03-14.

/** @param {string | number} when */
export function today(when = Date.now()) {
  const moment = new Date(when);
  return new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

/** @param {string} day */
export function startOfDay(day) {
  return new Date(`${day}T00:00:00`);
}

/** @param {string} day */
export function endOfDay(day) {
  return new Date(`${day}T23:59:59.999`);
}
