"""Serves the silences page and the forms on it."""

from fastapi import APIRouter, Response

from airflow_windsock.services.operations import RefusedError
from airflow_windsock.views.alert_list import PAGE
from airflow_windsock.views.maintenance import list_maintenance
from airflow_windsock.views.silences import expire_silence, list_silences, preview_silence
from airflow_windsock.web.backend import status_of
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import CurrentPage, Offset, PageRequest
from airflow_windsock.web.pages.silence_form import LABELS, SilenceForm

routes = APIRouter(route_class=PageRoute)


@routes.get("/silences")
async def show_silences(page: CurrentPage, offset: Offset = 0) -> Response:
    return await _render(page, SilenceForm.from_link(page.request.query_params), offset=offset)


@routes.post("/silences")
async def add_or_preview(page: CurrentPage) -> Response:
    form = await page.form()
    draft = SilenceForm.from_form(form)
    if "preview" in form:
        nothing = RefusedError("There is nothing to preview. Give a label a value, such as a dag_id.")
        return await _render(page, draft, None if draft.match else nothing)
    try:
        silence = await page.call(draft.submit)
    except RefusedError as refusal:
        return await _render(page, draft, refusal)
    return page.redirect("/silences", f"silence-{silence.id}")


@routes.post("/silences/{silence_id}/expire")
async def expire(page: CurrentPage, silence_id: int) -> Response:
    await page.call(expire_silence, silence_id)
    return page.redirect("/silences")


@routes.get("/silences/{silence_id}/expire")
async def return_to_silences(page: CurrentPage) -> Response:
    """Redirect to the list. After a refused form, Airflow's frame reloads the form's address with GET."""
    return page.redirect("/silences")


async def _render(
    page: PageRequest, draft: SilenceForm, refusal: RefusedError | None = None, offset: int = 0
) -> Response:
    listed, preview = await page.call(list_silences, ended=True, offset=offset), None
    try:
        preview = await page.call(preview_silence, draft.match) if draft.match else None
    except RefusedError as error:
        refusal = refusal or error
    return await page.render(
        "silences.html",
        status_of(refusal) if refusal else 200,
        listed=listed,
        windows=(await page.call(list_maintenance)).windows,
        offset=offset,
        page_size=PAGE,
        may_add=page.access.editable != frozenset(),
        limited=page.access.readable is not None,
        labels=LABELS,
        draft=draft,
        preview=preview,
        refusal=refusal,
    )
