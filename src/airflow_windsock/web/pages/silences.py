"""The page of silences, and its forms."""

from fastapi import APIRouter, Response

from airflow_windsock.services.operations import RefusedError
from airflow_windsock.views.alert_list import PAGE
from airflow_windsock.views.maintenance import list_maintenance
from airflow_windsock.views.silences import expire_silence, list_silences, preview_silence
from airflow_windsock.web.backend import status_of
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import Admitted, Offset, PageRequest
from airflow_windsock.web.pages.silence_form import LABELS, SilenceForm

routes = APIRouter(route_class=PageRoute)


@routes.get("/silences")
async def show_silences(page_request: Admitted, offset: Offset = 0) -> Response:
    return await _page(page_request, SilenceForm.from_link(page_request.request.query_params), offset=offset)


@routes.post("/silences")
async def add_or_preview(page_request: Admitted) -> Response:
    form = await page_request.form()
    draft = SilenceForm.from_form(form)
    if "preview" in form:
        nothing = RefusedError("There is nothing to preview. Give a label a value, such as a dag_id.")
        return await _page(page_request, draft, None if draft.match else nothing)
    try:
        silence = await page_request.ask(draft.submit)
    except RefusedError as refusal:
        return await _page(page_request, draft, refusal)
    return page_request.redirect("/silences", f"silence-{silence.id}")


@routes.post("/silences/{silence_id}/expire")
async def expire(page_request: Admitted, silence_id: int) -> Response:
    await page_request.ask(expire_silence, silence_id)
    return page_request.redirect("/silences")


@routes.get("/silences/{silence_id}/expire")
async def return_to_silences(page_request: Admitted) -> Response:
    """A refused form leaves its address behind, and Airflow's frame loads that again on a reload."""
    return page_request.redirect("/silences")


async def _page(
    page_request: PageRequest, draft: SilenceForm, refusal: RefusedError | None = None, offset: int = 0
) -> Response:
    listed, preview = await page_request.ask(list_silences, ended=True, offset=offset), None
    try:
        preview = await page_request.ask(preview_silence, draft.match) if draft.match else None
    except RefusedError as flaw:
        refusal = refusal or flaw
    return await page_request.page(
        "silences.html",
        status_of(refusal) if refusal else 200,
        listed=listed,
        windows=(await page_request.ask(list_maintenance)).windows,
        offset=offset,
        page_size=PAGE,
        may_add=page_request.access.editable != frozenset(),
        limited=page_request.access.readable is not None,
        labels=LABELS,
        draft=draft,
        preview=preview,
        refusal=refusal,
    )
