// Numbers and times, in the reader's locale and time zone. Words stay English, as the rest of the page is.

import { h } from "./dom.js";

/** @typedef {string | number | Date} Moment */

const NUMBER = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const RELATIVE = new Intl.RelativeTimeFormat("en");

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const RECENT_SECONDS = 7 * 86400;

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {Moment} when */
export const day = (when) => DAY.format(new Date(when));

/** @param {Moment} when */
export const moment = (when) => MOMENT.format(new Date(when));

/**
 * @param {number} count
 * @param {string} one
 */
export function plural(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/**
 * "3 hours ago" or "in 2 days" within a week of now, and otherwise the day.
 * @param {Moment} when
 */
export function relative(when) {
  const seconds = (new Date(when).getTime() - Date.now()) / 1000;
  if (Math.abs(seconds) >= RECENT_SECONDS) return day(when);
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  return unit ? RELATIVE.format(Math.trunc(seconds / unit[1]), unit[0]) : "just now";
}

/**
 * An element whose tooltip has the exact time.
 * @param {Moment} when
 */
export function time(when) {
  return h("time", { datetime: new Date(when).toISOString(), title: moment(when) }, relative(when));
}
