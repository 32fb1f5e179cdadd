import { answer, api, ApiError, type Schemas } from "./client";

export type Unit = Schemas["UnitSummary"];
export type Term = Schemas["Term"];
export type Repair = Schemas["Repair"];

export const listUnits = (pipeline: string) =>
  answer(api.GET("/streamprocessor/pipelines/{pipeline}/units", { params: { path: { pipeline } } }));

export function listTerms(pipeline: string, unit: string, query: { limit: number; before?: number }) {
  const params = { path: { pipeline, unit }, query };
  return answer(api.GET("/streamprocessor/pipelines/{pipeline}/units/{unit}/terms", { params }));
}

export function readTerm(pipeline: string, unit: string, term: number) {
  const params = { path: { pipeline, unit, term: String(term) } };
  return answer(api.GET("/streamprocessor/pipelines/{pipeline}/units/{unit}/terms/{term}", { params }));
}

export function rollUnit(pipeline: string, unit: string, fromTermId: number) {
  const request = { params: { path: { pipeline, unit } }, body: { fromTermId } };
  return answer(api.POST("/streamprocessor/pipelines/{pipeline}/units/{unit}/rolls", request));
}

export function repairUnit(pipeline: string, unit: string, body: Repair) {
  const params = { path: { pipeline, unit } };
  return answer(api.POST("/streamprocessor/pipelines/{pipeline}/units/{unit}/repairs", { params, body }));
}

export function triggerReaders(pipeline: string, readers: string[]) {
  const params = { path: { pipeline }, query: { opIDs: readers.join(",") } };
  return answer(api.POST("/streamprocessor/pipeline/{pipeline}/admin/triggerRead", { params, body: {} }));
}

/** The file's name, size and time are its key, so sending it again stores nothing. */
export function uploadFile(pipeline: string, endpoint: string, file: File) {
  const query = { pipeline, key: `${file.name}/${file.size}/${file.lastModified}` };
  const body = {
    body: file as never,
    bodySerializer: () => file,
    headers: { "Content-Type": "application/octet-stream" },
  };
  return answer(api.POST("/streamprocessor/upload/{endpoint}", { params: { path: { endpoint }, query }, ...body }));
}

/** A pipeline that has just been deployed may not have its endpoint yet. */
export const isStarting = (error: Error) => error instanceof ApiError && [404, 429, 503].includes(error.status);

export const readLogs = (name: string) => answer(api.GET("/api/v1/logs/{name}", { params: { path: { name } } }));
export const readEvents = (name: string) => answer(api.GET("/api/v1/events/{name}", { params: { path: { name } } }));
