/**
 * What the demo needs of `examples/gateway`. The example is user code: it imports `tollbell`, so it is compiled after
 * the library, which therefore cannot read its types.
 */
declare module "#example-gateway" {
  export const gateway: (options: {
    readonly port: number
    readonly keys: ReadonlyArray<import("./cast.ts").Customer>
    readonly adminToken: string
    readonly tollbell: { readonly config: object }
  }) => import("effect/Layer").Layer<
    import("@effect/platform/HttpServer").HttpServer | import("../server/app.ts").Pipeline,
    Error
  >
}
