/* Batch norm. Each way, one launch sums down the columns and works out a few factors for each
 * channel, and another applies them. */
#include "backend/cuda/primitives/reduce.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

/* Arrays of a value per channel, aligned for packs.
 * Forward,  z = gain * (x - mean) + offset.
 * Backward, dx = gain * dz + offset + slope * (x - mean), of which a background has the first. */
struct factors {
    float *mean, *gain, *offset, *slope;
};

lace_status take_factors(lace_device *device, int64_t channels, factors *made) {
    float *all;
    LACE_TAKE(&device->memory, all, 4 * channels);
    *made = {all, all + channels, all + 2 * channels, all + 3 * channels};
    return LACE_OK;
}

/* What a channel is normalised by. `count` is 0 if these are the running figures. */
struct figures {
    float mean, inverse_deviation, count;
};

__device__ figures running_figures(const lace_norm_weights &weights, int32_t c) {
    return {weights.running_mean[c], 1.0F / sqrtf(weights.running_var[c] + weights.eps), 0.0F};
}

/* From the sums of x and of its square. Updates the running figures, if they stay finite. */
__device__ figures batch_figures(const lace_norm &norm, int32_t c, double sum, double squares,
                                 double count) {
    const double mean = sum / count;
    const double spread = squares / count - mean * mean;
    const double variance = spread < 0.0 ? 0.0 : spread;
    if (isfinite(variance)) {
        float &running_mean = norm.weights.running_mean[c];
        float &running_var = norm.weights.running_var[c];
        running_mean += static_cast<float>(norm.momentum * (mean - running_mean));
        running_var +=
            static_cast<float>(norm.momentum * (variance * count / (count - 1.0) - running_var));
    }
    return {static_cast<float>(mean), static_cast<float>(rsqrt(variance + norm.weights.eps)),
            static_cast<float>(count)};
}

__device__ figures &saved_figures(const lace_norm &norm, int32_t c) {
    return reinterpret_cast<figures *>(norm.saved)[c];
}

__device__ figures figures_used(const lace_norm &norm, int32_t c) {
    return norm.training ? saved_figures(norm, c) : running_figures(norm.weights, c);
}

__device__ void set_forward_by(const lace_norm &norm, int32_t c, const figures &used,
                               const factors &out) {
    out.mean[c] = used.mean;
    out.gain[c] = norm.weights.scale[c] * used.inverse_deviation;
    out.offset[c] = norm.weights.shift[c];
}

__device__ void set_forward(const lace_norm &norm, int32_t c, double sum, double squares,
                            double count, const factors &out) {
    const figures used = count >= 2.0 ? batch_figures(norm, c, sum, squares, count)
                                      : running_figures(norm.weights, c);
    saved_figures(norm, c) = used;
    set_forward_by(norm, c, used, out);
}

/* From the sums of dz, and of dz times the normalised x. */
__device__ void set_backward(const lace_norm &norm, int32_t c, double sum, double product,
                             const factors &out) {
    const figures used = figures_used(norm, c);
    const float gain = norm.weights.scale[c] * used.inverse_deviation;
    const bool from_batch = used.count > 0.0F;
    out.mean[c] = used.mean;
    out.gain[c] = gain;
    out.offset[c] = from_batch ? -gain * static_cast<float>(sum / used.count) : 0.0F;
    out.slope[c] = from_batch
                       ? -gain * used.inverse_deviation * static_cast<float>(product / used.count)
                       : 0.0F;
}

/* Sums are taken about the first row, so that a large mean does not swamp the variance. With
 * `shared` they go there, [2 * channels + 1], instead of into the factors. */
template <typename Pack>
lace_status measure(lace_device *device, const lace_norm &norm, double *shared, factors out) {
    const lace_dtype dtype = device->dtype;
    const void *x = norm.x.data;
    const int64_t active = norm.active;
    return column_sums<Pack, 2>(
        device, active, norm.x.channels,
        [=] __device__(int32_t column) {
            const Pack origin = active > 0 ? Pack::load(x, column) : Pack{};
            return [=](int64_t, int64_t i, Pack *sums) {
                const Pack values = Pack::load(x, i);
                for (int k = 0; k < Pack::width; k++) {
                    const float distance = values[k] - origin[k];
                    sums[0][k] += distance;
                    sums[1][k] += distance * distance;
                }
            };
        },
        [=] __device__(int32_t c, const double *sums) {
            const auto count = static_cast<double>(active);
            const double origin = active > 0 ? load_value(dtype, x, c) : 0.0F;
            const double sum = sums[0] + count * origin;
            const double squares = sums[1] + origin * (sums[0] + sum);
            if (!shared) return set_forward(norm, c, sum, squares, count, out);
            shared[c] = sum;
            shared[norm.x.channels + c] = squares;
            if (c == 0) shared[2 * norm.x.channels] = count;
        });
}

/* Takes dy back through a piecewise linear activation without y, rounding as forward did. */
template <typename Pack, typename Floats>
__device__ __forceinline__ void apply_sides(float leak, const Pack &x, const Floats &mean,
                                            const Floats &gain, const Floats &shift, Pack &dy) {
    for (int k = 0; k < Pack::width; k++)
        dy[k] *= gain[k] * (x[k] - mean[k]) + shift[k] > 0.0F ? 1.0F : leak;
}

/* Leaves dz in dy, unless it finds SIDES. With `shared` the sums go there, [2 * channels], instead
 * of into the factors. */
template <typename Pack, bool SIDES>
lace_status measure_gradient(lace_device *device, const lace_norm &norm,
                             const lace_gradients &gradients, double *shared, factors out) {
    void *dy = gradients.dy.data;
    return column_sums<Pack, 2>(
        device, norm.x.rows, norm.x.channels,
        [=] __device__(int32_t column) {
            Pack mean;
            Pack gain;
            Pack shift;
            for (int k = 0; k < Pack::width; k++) {
                const int32_t c = column * Pack::width + k;
                const figures used = figures_used(norm, c);
                mean[k] = used.mean;
                gain[k] = norm.weights.scale[c] * used.inverse_deviation;
                shift[k] = norm.weights.shift[c];
            }
            const float leak = lace_activation_leak(norm.activation);
            return [=](int64_t, int64_t i, Pack *sums) {
                const bool activated = norm.activation != LACE_IDENTITY;
                const Pack x = Pack::load(norm.x.data, i);
                Pack dz = Pack::load(dy, i);
                if (SIDES) {
                    apply_sides(leak, x, mean, gain, shift, dz);
                } else {
                    const Pack y = Pack::load(activated ? norm.y.data : dy, i);
                    apply_slope(norm.activation, x, y, dz);
                    if (activated) dz.store(dy, i);
                }
                sums[0] += dz;
                for (int k = 0; k < Pack::width; k++) sums[1][k] += dz[k] * (x[k] - mean[k]);
            };
        },
        [=] __device__(int32_t c, const double *sums) {
            const double product = sums[1] * figures_used(norm, c).inverse_deviation;
            if (gradients.bias) gradients.bias[c] = static_cast<float>(sums[0]);
            if (gradients.weight) gradients.weight[c] = static_cast<float>(product);
            if (!shared) return set_backward(norm, c, sums[0], product, out);
            shared[c] = sums[0];
            shared[norm.x.channels + c] = product;
        });
}

/* A thread stays in one column of packs, so its factors stay in registers. It goes from the last
 * row up, because the pass before left those rows in the cache. */
struct column_walk {
    int32_t column;
    int64_t last, step;
};

__device__ __forceinline__ column_walk walk_of(int64_t rows, int32_t packs) {
    const int64_t step = grid_threads() / packs * packs;
    const int64_t last = grid_thread() < step ? rows * packs - 1 - grid_thread() : -1;
    return {packs - 1 - static_cast<int32_t>(grid_thread() % packs), last, step};
}

launch_shape shape_for_walk(const lace_device *device, int64_t rows, int32_t packs) {
    constexpr int64_t BLOCKS_PER_PROCESSOR = 12;
    const int64_t most =
        LACE_MAX(BLOCKS_PER_PROCESSOR * queue_of(device).processors, lace_divide_up(packs, BLOCK));
    return {static_cast<unsigned>(LACE_MIN(lace_divide_up(rows * packs, BLOCK), most))};
}

template <typename Pack>
__global__ void __launch_bounds__(BLOCK) normalise_kernel(lace_norm norm, factors by) {
    await_previous_kernel();
    using floats = pack<float, Pack::width>;
    const column_walk walk = walk_of(norm.x.rows, norm.x.channels / Pack::width);
    const floats mean = floats::load(by.mean, walk.column);
    const floats gain = floats::load(by.gain, walk.column);
    const floats offset = floats::load(by.offset, walk.column);
    for (int64_t i = walk.last; i >= 0; i -= walk.step) {
        Pack z = Pack::load(norm.x.data, i);
        const Pack residual = norm.residual.data ? Pack::load(norm.residual.data, i) : Pack{};
        for (int k = 0; k < Pack::width; k++)
            z[k] = gain[k] * (z[k] - mean[k]) + offset[k] + residual[k];
        activate(norm.activation, z.values);
        z.store(norm.y.data, i);
    }
}

template <typename Pack, bool SIDES>
__global__ void __launch_bounds__(BLOCK)
    input_gradient_kernel(lace_norm norm, lace_gradients gradients, factors by) {
    await_previous_kernel();
    const lace_matrix x = norm.x;
    using floats = pack<float, Pack::width>;
    const int32_t packs = x.channels / Pack::width;
    const column_walk walk = walk_of(x.rows, packs);
    const floats mean = floats::load(by.mean, walk.column);
    const floats gain = floats::load(by.gain, walk.column);
    const floats offset = floats::load(by.offset, walk.column);
    const floats slope = floats::load(by.slope, walk.column);
    floats shift;
    for (int k = 0; k < Pack::width; k++)
        shift[k] = norm.weights.shift[walk.column * Pack::width + k];
    const float leak = lace_activation_leak(norm.activation);
    for (int64_t i = walk.last; i >= 0; i -= walk.step) {
        Pack dx = Pack::load(gradients.dy.data, i);
        const Pack values = Pack::load(x.data, i);
        if (SIDES) apply_sides(leak, values, mean, gain, shift, dx);
        for (int k = 0; k < Pack::width; k++) {
            const float through_figures = offset[k] + slope[k] * (values[k] - mean[k]);
            dx[k] = gain[k] * dx[k] + (i < norm.active * packs ? through_figures : 0.0F);
        }
        dx.deliver(gradients.dx.data, i, gradients.accumulate);
    }
}

lace_status take_shared_sums(lace_device *device, const lace_norm &norm, double **shared) {
    *shared = nullptr;
    if (norm.training && norm.sharing)
        LACE_TAKE(&device->memory, *shared, 2 * int64_t{norm.x.channels} + 1);
    return LACE_OK;
}

/* From the running figures, or in training the saved ones. */
lace_status known_factors(lace_device *device, const lace_norm &norm, factors out) {
    return for_each(device, norm.x.channels, [=] __device__(int64_t channel) {
        const auto c = static_cast<int32_t>(channel);
        set_forward_by(norm, c, figures_used(norm, c), out);
    });
}

lace_status measured_factors(lace_device *device, const lace_norm &norm, factors out) {
    const int32_t channels = norm.x.channels;
    double *shared;
    LACE_TRY(take_shared_sums(device, norm, &shared));
    LACE_TRY(with_pack(device->dtype, channels, [&](auto kind) {
        return measure<decltype(kind)>(device, norm, shared, out);
    }));
    if (!shared) return LACE_OK;
    LACE_TRY(norm.sharing->sum(norm.sharing->context, shared, 2 * channels + 1));
    LACE_TRY(for_each(device, channels, [=] __device__(int64_t c) {
        set_forward(norm, static_cast<int32_t>(c), shared[c], shared[channels + c],
                    shared[2 * channels], out);
    }));
    lace_pool_give(&device->memory, shared);
    return LACE_OK;
}

lace_status backward_factors(lace_device *device, const lace_norm &norm,
                             const lace_gradients &gradients, factors out) {
    const int32_t channels = norm.x.channels;
    double *shared;
    LACE_TRY(take_shared_sums(device, norm, &shared));
    LACE_TRY(with_pack(device->dtype, channels, [&](auto kind) {
        using Pack = decltype(kind);
        return (lace_norm_finds_sides(&norm)
                    ? measure_gradient<Pack, true>
                    : measure_gradient<Pack, false>)(device, norm, gradients, shared, out);
    }));
    if (!shared) return LACE_OK;
    LACE_TRY(norm.sharing->sum(norm.sharing->context, shared, 2 * channels));
    LACE_TRY(for_each(device, channels, [=] __device__(int64_t c) {
        set_backward(norm, static_cast<int32_t>(c), shared[c], shared[channels + c], out);
    }));
    lace_pool_give(&device->memory, shared);
    return LACE_OK;
}

lace_status normalise(lace_device *device, const lace_norm &norm, bool measuring) {
    const lace_matrix x = norm.x;
    factors by;
    LACE_TRY(take_factors(device, x.channels, &by));
    LACE_TRY((measuring ? measured_factors : known_factors)(device, norm, by));
    LACE_TRY(with_pack(device->dtype, x.channels, [&](auto kind) {
        return launch(device, normalise_kernel<decltype(kind)>,
                      shape_for_walk(device, x.rows, x.channels / kind.width), norm, by);
    }));
    lace_pool_give(&device->memory, by.mean);
    return LACE_OK;
}

} // namespace

lace_status norm_forward(lace_device *device, const lace_norm *norm) {
    return normalise(device, *norm, norm->training);
}

lace_status norm_repeat(lace_device *device, const lace_norm *norm) {
    return normalise(device, *norm, false);
}

lace_status norm_backward(lace_device *device, const lace_norm *norm,
                          const lace_gradients *gradients) {
    const lace_matrix x = norm->x;
    factors by;
    LACE_TRY(take_factors(device, x.channels, &by));
    LACE_TRY(backward_factors(device, *norm, *gradients, by));
    if (gradients->dx.data)
        LACE_TRY(with_pack(device->dtype, x.channels, [&](auto kind) {
            using Pack = decltype(kind);
            return launch(device,
                          lace_norm_finds_sides(norm) ? input_gradient_kernel<Pack, true>
                                                      : input_gradient_kernel<Pack, false>,
                          shape_for_walk(device, x.rows, x.channels / kind.width), *norm,
                          *gradients, by);
        }));
    lace_pool_give(&device->memory, by.mean);
    return LACE_OK;
}

} // namespace lace_cuda
