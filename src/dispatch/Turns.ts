import type { Job } from "./Job.ts"

/** Whose turn it is: the jobs of one topic go one at a time, in the order in which they joined. */
export class Turns {
  /** The last job of each topic. The others are linked from it. */
  readonly #last = new Map<string, Job>()

  /** Puts a job behind the others of its topic, unless it has no topic or stands there already. */
  join(job: Job, onTurn: (job: Job) => void): void {
    const { topic } = job.envelope
    if (topic === undefined || job.onTurn) return
    job.onTurn = onTurn
    job.ahead = this.#last.get(topic)
    if (job.ahead) job.ahead.behind = job
    this.#last.set(topic, job)
  }

  leave(job: Job): void {
    const { ahead, behind } = job
    const { topic } = job.envelope
    if (topic === undefined || !job.onTurn) return
    job.onTurn = job.ahead = job.behind = undefined
    if (ahead) ahead.behind = behind
    if (behind) {
      behind.ahead = ahead
      if (!ahead) behind.onTurn?.(behind)
    } else if (ahead) this.#last.set(topic, ahead)
    else this.#last.delete(topic)
  }
}
