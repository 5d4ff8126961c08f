import type { ComponentChildren, VNode } from "preact"

export interface ButtonProps {
  readonly kind?: "primary" | "quiet" | "danger"
  readonly disabled?: boolean
  readonly label?: string
  readonly onClick: () => void
  readonly children: ComponentChildren
}

/** It keeps the keyboard's focus while it is disabled, which the `disabled` attribute would take away. */
export const Button = ({ children, disabled = false, kind, label, onClick }: ButtonProps): VNode => (
  <button type="button" class={kind} aria-label={label} aria-disabled={disabled} onClick={() => disabled || onClick()}>
    {children}
  </button>
)
