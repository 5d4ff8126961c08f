/** A form whose errors stand beside the fields that they are about. */
import { type ComponentChildren, createContext, type VNode } from "preact"
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks"
import type { Problem } from "../../server/wire/refusal.ts"
import type { Action } from "../data/action.ts"
import { problemsOf } from "../data/request.ts"
import { type Choices, Options } from "../parts/filters.tsx"
import { Failure } from "../parts/layout.tsx"
import { capital } from "../words/format.ts"

const Problems = createContext<ReadonlyArray<Problem>>([])

const keyOf = ({ path }: Problem): string => path.split(/[.[]/, 1).join()

interface FormProps {
  readonly action: Action<void, unknown>
  readonly submit: string
  /** Buttons beside the one that submits. */
  readonly others?: ComponentChildren
  readonly children: ComponentChildren
}

export const Form = ({ action: { error, isBusy, run }, children, others, submit }: FormProps): VNode => {
  const form = useRef<HTMLFormElement>(null)
  const [isPlaced, setPlaced] = useState(true)
  const problems = problemsOf(error)
  useLayoutEffect(() => {
    const shown = [...(form.current?.querySelectorAll(".problem") ?? [])]
    setPlaced(problems.length > 0 && shown.length >= problems.length)
    const field = shown[0]?.closest(".field")
    field?.closest("details")?.setAttribute("open", "")
    field?.querySelector<HTMLElement>("input, select, textarea, button")?.focus()
  }, [error])
  return (
    <form
      ref={form}
      class="card form"
      noValidate
      onSubmit={(event) => {
        event.preventDefault()
        run()
      }}
    >
      <Problems.Provider value={problems}>{children}</Problems.Provider>
      {!isPlaced && <Failure error={error} />}
      <div class="row">
        <button class="primary" aria-disabled={isBusy}>
          {submit}
        </button>
        {others}
      </div>
    </form>
  )
}

interface FieldProps {
  readonly label: string
  /** The keys of the request whose problems it shows. */
  readonly keys: ReadonlyArray<string>
  readonly hint?: ComponentChildren
}

/** The hint and the problems below a field, and the attributes that tie its control to them. */
const useNotes = ({ hint, keys }: FieldProps) => {
  const id = useId()
  const problems = useContext(Problems).filter((problem) => keys.includes(keyOf(problem)))
  const notes = (
    <div id={`${id}-notes`}>
      {problems.map(({ message, path }) => (
        <p key={path + message} class="problem" role="alert">
          {keys.length === 1 && path === keys[0] ? capital(message) : `${placeOf(path, keys)} ${message}`}.
        </p>
      ))}
      {hint && <small>{hint}</small>}
    </div>
  )
  return { id, notes, ties: { "aria-describedby": `${id}-notes`, "aria-invalid": problems.length > 0 } }
}

/** Names the part of a field that a problem is about: a list's entry by its number, counted from 1. */
const placeOf = (path: string, keys: ReadonlyArray<string>): string =>
  keys.length > 1 ? path : path.replace(/^\w+\[(\d+)\]\.?/, (_, n) => `Entry ${Number(n) + 1} `).replace(/^\w+\./, "")

interface Bound<A> {
  readonly value: A
  readonly onChange: (value: A) => void
}

interface TextProps extends FieldProps, Bound<string> {
  readonly placeholder?: string
  readonly kind?: "lines" | "code"
}

export const TextField = ({ kind, onChange, placeholder, value, ...field }: TextProps): VNode => {
  const { id, notes, ties } = useNotes(field)
  const control = {
    ...ties,
    id,
    value,
    placeholder,
    spellcheck: false,
    autocomplete: "off",
    autocapitalize: "off",
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => onChange(currentTarget.value)
  } as const
  return (
    <div class="field">
      <label for={id}>{field.label}</label>
      {kind ? <textarea {...control} class={kind === "code" ? "mono" : undefined} /> : <input {...control} />}
      {notes}
    </div>
  )
}

export const ChoiceField = (props: FieldProps & Bound<string> & { choices: Choices }): VNode => {
  const { id, notes, ties } = useNotes(props)
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      <select {...ties} id={id} value={props.value} onChange={(event) => props.onChange(event.currentTarget.value)}>
        <Options of={props.choices} />
      </select>
      {notes}
    </div>
  )
}

/** A field of several controls. */
export const Group = ({ children, ...field }: FieldProps & { children: ComponentChildren }): VNode => {
  const { notes, ties } = useNotes(field)
  return (
    <fieldset class="field" aria-describedby={ties["aria-describedby"]}>
      <legend>{field.label}</legend>
      {children}
      {notes}
    </fieldset>
  )
}

export const Check = ({ children, onChange, value }: Bound<boolean> & { children: ComponentChildren }): VNode => (
  <label class="check">
    <input type="checkbox" checked={value} onChange={() => onChange(!value)} />
    <span>{children}</span>
  </label>
)

export const Checks = ({ choices, onChange, value }: Bound<ReadonlyArray<string>> & { choices: Choices }): VNode => (
  <>
    {choices.map(([choice, label]) => (
      <Check
        key={choice}
        value={value.includes(choice)}
        onChange={(isOn) => onChange(isOn ? [...value, choice] : value.filter((each) => each !== choice))}
      >
        <bdi>{label}</bdi>
      </Check>
    ))}
  </>
)
