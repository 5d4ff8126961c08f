import type { VNode } from "preact"

export const Brand = (): VNode => (
  <span class="brand">
    <svg viewBox="0 0 24 24" aria-hidden="true">
      <path d="M12 2a1.5 1.5 0 0 1 1.5 1.7C16.5 4.4 18 7 18 10c0 4 1 5.5 3 7v1H3v-1c2-1.5 3-3 3-7 0-3 1.5-5.6 4.5-6.3A1.5 1.5 0 0 1 12 2zM9.5 19.5h5a2.5 2.5 0 0 1-5 0z" />
    </svg>
    Tollbell
  </span>
)
