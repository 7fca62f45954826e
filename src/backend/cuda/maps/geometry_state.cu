#include "backend/cuda/maps/geometry_state.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

lace_status allocate_state(lace_device *device, geometry_state *state) {
    constexpr size_t BITMAP_BYTES = (size_t{1} << BITMAP_BITS) / CHAR_BIT;
    constexpr size_t TOTALS_BYTES = SCAN_BLOCKS * sizeof *state->scan_totals;
    LACE_TRY(lace_device_charge(device, BITMAP_BYTES + TOTALS_BYTES + sizeof *state->results));
    LACE_TRY_CUDA(cudaMalloc(&state->bitmap, BITMAP_BYTES));
    LACE_TRY_CUDA(cudaMalloc(&state->scan_totals, TOTALS_BYTES));
    LACE_TRY_CUDA(cudaMalloc(&state->scan_tickets, sizeof *state->scan_tickets));
    LACE_TRY_CUDA(cudaHostAlloc(&state->results, sizeof *state->results, cudaHostAllocMapped));
    LACE_TRY(zero(device, state->bitmap, BITMAP_BYTES));
    LACE_TRY(zero(device, state->scan_totals, TOTALS_BYTES));
    LACE_TRY(zero(device, state->scan_tickets, sizeof *state->scan_tickets));
    return wait(device); /* a scan takes its tickets without awaiting earlier work */
}

} // namespace

lace_status geometry_state_of(lace_device *device, geometry_state **state) {
    queue &own = queue_of(device);
    if (!own.geometry) {
        LACE_ON_GPU(device);
        geometry_state *made;
        LACE_NEW(made, 1);
        const lace_status status = allocate_state(device, made);
        if (status != LACE_OK) {
            geometry_state_free(made);
            return status;
        }
        own.geometry = made;
    }
    *state = own.geometry;
    return LACE_OK;
}

void geometry_state_free(geometry_state *state) {
    if (!state) return;
    cudaFree(state->bitmap);
    cudaFree(state->scan_totals);
    cudaFree(state->scan_tickets);
    cudaFreeHost(state->results);
    lace_free(state);
}

lace_status count_later(lace_device *device, lace_sites *sites, int32_t **result) {
    geometry_state *state;
    LACE_TRY(geometry_state_of(device, &state));
    if (state->pending_total == MOST_PENDING) LACE_TRY(sites_settle(device));
    *result = &state->results->counts[state->pending_total];
    state->pending[state->pending_total++] = {sites, sites->own};
    sites->count = LACE_COUNT_PENDING;
    return LACE_OK;
}

lace_status sites_settle(lace_device *device) {
    geometry_state *state = queue_of(device).geometry;
    if (!state || state->pending_total == 0) return LACE_OK;
    const int total = state->pending_total;
    state->pending_total = 0;
    LACE_TRY(wait(device));
    /* Newest first, in case a set was abandoned and its place used again. */
    for (int i = total - 1; i >= 0; i--) {
        lace_sites *sites = state->pending[i].sites;
        if (sites->count == LACE_COUNT_PENDING && sites->own == state->pending[i].own)
            sites->count = state->results->counts[i];
    }
    return LACE_OK;
}

} // namespace lace_cuda
