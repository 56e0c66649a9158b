/** Lets another part put badges and buttons on the dashboard's steps. It is asked again at each refresh. */
export interface StepExtension {
  /** A word or two each, shown on the step in the graph. */
  badges(step: string): readonly string[];
  /** Shown as buttons when the step is selected. What `perform` throws is shown to the user. */
  actions(step: string): readonly { readonly label: string; perform(): void | Promise<void> }[];
}
