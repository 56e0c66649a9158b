export { loader as default } from "../../load/load.ts";
