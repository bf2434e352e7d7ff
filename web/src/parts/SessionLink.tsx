import { shortId } from "../format";
import { linkTo } from "../place";
import { holds, legible } from "../source";

/** Plain text where a file does not draw the session. */
export function SessionLink({ id }: { id: string }) {
  const name = legible(shortId(id));
  return holds(`session/${id}`) ? <a href={linkTo("session", { id })}>{name}</a> : <span>{name}</span>;
}
