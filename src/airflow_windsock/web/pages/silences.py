"""The page of silences, and its forms."""

from fastapi import APIRouter, Response

from airflow_windsock.services.operations import RefusedError
from airflow_windsock.views.alert_list import PAGE
from airflow_windsock.views.maintenance import list_maintenance
from airflow_windsock.views.silences import expire_silence, list_silences, preview_silence
from airflow_windsock.web.backend import status_of
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import Admitted, Offset, Visit
from airflow_windsock.web.pages.silence_form import LABELS, Draft

routes = APIRouter(route_class=PageRoute)


@routes.get("/silences")
async def show_silences(visit: Admitted, offset: Offset = 0) -> Response:
    return await _page(visit, Draft.from_link(visit.request.query_params), offset=offset)


@routes.post("/silences")
async def add_or_preview(visit: Admitted) -> Response:
    form = await visit.form()
    draft = Draft.from_form(form)
    if "preview" in form:
        nothing = RefusedError("There is nothing to preview. Give a label a value, such as a dag_id.")
        return await _page(visit, draft, None if draft.match else nothing)
    try:
        silence = await visit.ask(draft.submit)
    except RefusedError as refusal:
        return await _page(visit, draft, refusal)
    return visit.redirect("/silences", f"silence-{silence.id}")


@routes.post("/silences/{silence_id}/expire")
async def expire(visit: Admitted, silence_id: int) -> Response:
    await visit.ask(expire_silence, silence_id)
    return visit.redirect("/silences")


@routes.get("/silences/{silence_id}/expire")
async def return_to_silences(visit: Admitted) -> Response:
    """A refused form leaves its address behind, and Airflow's frame loads that again on a reload."""
    return visit.redirect("/silences")


async def _page(visit: Visit, draft: Draft, refusal: RefusedError | None = None, offset: int = 0) -> Response:
    listed, preview = await visit.ask(list_silences, ended=True, offset=offset), None
    try:
        preview = await visit.ask(preview_silence, draft.match) if draft.match else None
    except RefusedError as flaw:
        refusal = refusal or flaw
    return await visit.page(
        "silences.html",
        status_of(refusal) if refusal else 200,
        listed=listed,
        windows=(await visit.ask(list_maintenance)).windows,
        offset=offset,
        page_size=PAGE,
        may_add=visit.access.editable != frozenset(),
        limited=visit.access.readable is not None,
        labels=LABELS,
        draft=draft,
        preview=preview,
        refusal=refusal,
    )
