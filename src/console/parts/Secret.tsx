/** A secret that the server says once. It is held in memory, until its dialog closes. */
import type { VNode } from "preact"
import { useRef, useState } from "preact/hooks"
import { makeCell } from "../data/Cell.ts"
import { Button } from "./Button.tsx"
import { Dialog } from "./Dialog.tsx"

interface Secret {
  readonly title: string
  readonly value: string
  readonly note: string
}

const shown = makeCell<{ secret?: Secret }>({})

export const reveal = (secret: Secret): void => shown.set({ secret })

const SecretDialog = ({ note, title, value }: Secret): VNode => {
  const text = useRef<HTMLTextAreaElement>(null)
  const [said, setSaid] = useState("")
  const close = () => shown.set({})
  const copy = async () => {
    text.current?.select()
    try {
      await navigator.clipboard.writeText(value)
      setSaid("Copied.")
    } catch {
      // A page on plain http has no clipboard.
      setSaid("It is selected: copy it with your keyboard.")
    }
  }
  return (
    <Dialog kind="secret" label={title} onClose={close}>
      <h2>{title}</h2>
      <p>{note}</p>
      <textarea ref={text} class="mono" aria-label={title} readOnly spellcheck={false} value={value} />
      <footer class="row">
        <span class="muted" role="status">
          {said}
        </span>
        <Button kind="primary" onClick={() => void copy()}>
          Copy
        </Button>
        <Button onClick={close}>Done</Button>
      </footer>
    </Dialog>
  )
}

export const Revealed = (): VNode | null => {
  const { secret } = shown.use()
  return secret ? <SecretDialog key={secret.value} {...secret} /> : null
}
