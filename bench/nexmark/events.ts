import { draw } from "../orders.ts";

/*
 * Each event depends on its index and the seed alone. Of every 50, one is a person, three are auctions and 46 are bids.
 * They come at 10,000 a second of event time. Half of the bids are on a hot auction, three quarters of the bids and
 * auctions are by a hot person, and an id may be named shortly before its own event.
 */

const SEED = 7;
const START = Date.UTC(2024, 4, 1);
const PER_MILLISECOND = 10;
const FIRST_ID = 1000;
/** How many ids pass before another is the hot one, and how far an id may be named ahead. */
const [HOT_FOR, AHEAD] = [100, 10];
const [ACTIVE_PEOPLE, OPEN_AUCTIONS] = [1000, 100];
/** In milliseconds: twice the time in which that many auctions open. */
const LONGEST_AUCTION = 333;

const FIRST_NAMES = ["Ada", "Boris", "Chen", "Dara", "Emil", "Farah", "Goran", "Hana", "Ines", "Jun", "Kofi"];
const LAST_NAMES = ["Abara", "Berg", "Costa", "Dietrich", "Endo", "Ferreira", "Gill", "Haddad", "Ivanov"];
const CITIES = ["Phoenix", "Los Angeles", "San Francisco", "Boise", "Portland", "Bend", "Seattle", "Cheyenne"];
const STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CHANNELS = ["web", "phone", "tablet", "partner"];
const LETTERS = String.fromCharCode(...Array.from({ length: 8192 }, (_, i) => 97 + draw(i, SEED, 26)));

const pick = (index: number, salt: number, bound: number) => draw(index, 100 * SEED + salt, bound);
const oneOf = (index: number, salt: number, values: string[]) => values[pick(index, salt, values.length)];
/** From a dollar to a million, in cents, evenly on a scale of logarithms. */
const price = (index: number, salt: number) => Math.round(100 * 10 ** ((6 * pick(index, salt, 2 ** 30)) / 2 ** 30));

/** Within a fifth of that length. */
function letters(index: number, salt: number, length: number): string {
  const from = pick(index, salt, LETTERS.length / 2);
  return LETTERS.slice(from, from + Math.round(length * (0.8 + (from % 41) / 100)));
}

/** The hot id in all but one of `ratio` cases, and else one of the newest `active` ids. */
function someId(index: number, salt: number, newest: number, ratio: number, active: number): number {
  if (pick(index, salt, ratio) > 0) return FIRST_ID + newest - (newest % HOT_FOR);
  const oldest = Math.max(0, newest - active);
  return FIRST_ID + oldest + pick(index, salt + 1, newest - oldest + 1 + AHEAD);
}

function person(index: number, round: number) {
  return {
    id: FIRST_ID + round,
    name: `${oneOf(index, 1, FIRST_NAMES)} ${oneOf(index, 2, LAST_NAMES)}`,
    email: `${letters(index, 3, 7)}@${letters(index, 4, 5)}.example`,
    card: [5, 6, 7, 8].map((salt) => 1000 + pick(index, salt, 9000)).join(" "),
    city: oneOf(index, 9, CITIES),
    state: oneOf(index, 10, STATES),
    extra: letters(index, 11, 130),
  };
}

function auction(index: number, round: number, at: number) {
  return {
    id: FIRST_ID + 3 * round + (index % 50) - 1,
    item: letters(index, 1, 12),
    description: letters(index, 2, 50),
    initial: price(index, 3),
    reserve: price(index, 3) + price(index, 4),
    expires: at + 1 + pick(index, 5, LONGEST_AUCTION),
    seller: someId(index, 6, round, 4, ACTIVE_PEOPLE),
    category: 10 + pick(index, 8, 5),
    extra: letters(index, 9, 390),
  };
}

function bid(index: number, round: number) {
  return {
    auction: someId(index, 1, 3 * round + 2, 2, OPEN_AUCTIONS),
    bidder: someId(index, 3, round, 4, ACTIVE_PEOPLE),
    price: price(index, 5),
    channel: oneOf(index, 6, CHANNELS),
    url: `https://auctions.example/${letters(index, 7, 15)}/item.htm?query=1`,
    extra: letters(index, 8, 68),
  };
}

export interface Event {
  /** In milliseconds. */
  readonly at: number;
  readonly person?: ReturnType<typeof person>;
  readonly auction?: ReturnType<typeof auction>;
  readonly bid?: ReturnType<typeof bid>;
}

export function event(index: number): Event {
  const at = START + Math.floor(index / PER_MILLISECOND);
  const round = Math.floor(index / 50);
  if (index % 50 === 0) return { at, person: person(index, round) };
  return index % 50 <= 3 ? { at, auction: auction(index, round, at) } : { at, bid: bid(index, round) };
}

export function eventJson(index: number): string {
  const made = event(index);
  if (!made.bid) return JSON.stringify(made);
  // Several times as quick as JSON.stringify, and nearly all events are bids.
  const { auction, bidder, price, channel, url, extra } = made.bid;
  return `{"at":${made.at},"bid":{"auction":${auction},"bidder":${bidder},"price":${price},"channel":"${channel}","url":"${url}","extra":"${extra}"}}`;
}
