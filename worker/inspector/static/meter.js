// A candidate's relevance, drawn against its threshold.

import { h } from "./dom.js";
import { decimal } from "./format.js";

const FARTHEST_LOG_ODDS = 7;

/**
 * One axis for all of a turn's candidates, whose values are either logits or probabilities.
 *
 * Probabilities are placed by their log-odds. On a linear axis, those near a threshold of 0.05 would overlap.
 */
export class Axis {
  constructor(candidates) {
    const values = candidates.flatMap(({ relevance, threshold }) =>
      [relevance ?? [], threshold ?? []].flat(),
    );
    this.ofProbabilities = values.every((value) => value >= 0 && value <= 1);
    const positions = values.map((value) => this.#position(value));
    this.low = Math.min(...positions) - 0.5;
    this.high = Math.max(...positions) + 0.5;
  }

  figure(value) {
    return value == null ? "" : decimal(value, this.ofProbabilities ? 3 : 2);
  }

  /** A dot at the relevance, a tick at the threshold, and a line between them. */
  meter({ relevance, threshold }) {
    if (relevance == null || threshold == null) return "";
    const track = h("span.meter", h("i.margin"), h("i.tick"), h("i.dot"));
    track.classList.toggle("passed", relevance >= threshold);
    track.style.setProperty("--relevance", this.#percentage(relevance));
    track.style.setProperty("--threshold", this.#percentage(threshold));
    return h("div.measured", track, h("span", this.figure(relevance)));
  }

  #position(value) {
    if (!this.ofProbabilities) return value;
    const logOdds = Math.log(value / (1 - value));
    return Math.max(-FARTHEST_LOG_ODDS, Math.min(FARTHEST_LOG_ODDS, logOdds));
  }

  #percentage(value) {
    return `${(100 * (this.#position(value) - this.low)) / (this.high - this.low)}%`;
  }
}
