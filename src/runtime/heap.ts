import { getHeapStatistics } from "node:v8"

/** How many things of this size fit in a fifth of the heap that the process may use, and `most` at most. */
export const fittingHeap = (bytesEach: number, most: number): number =>
  Math.min(most, Math.floor(getHeapStatistics().heap_size_limit / 5 / bytesEach / 1000) * 1000)
