/* Batch norm. Each way, one launch sums down the columns, and another applies what it found. */
#include "backend/cuda/primitives/reduce.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

/* What a channel is normalised by. `count` is 0 if these are the running statistics. */
struct statistics {
    float mean, inverse_deviation, count;
};

__device__ statistics running_statistics(const lace_norm &norm, int32_t c) {
    const float variance = lace_filter_value(norm.weights.running_var, norm.type, c);
    return {lace_filter_value(norm.weights.running_mean, norm.type, c),
            1.0F / sqrtf(variance + norm.weights.eps), 0.0F};
}

/* From the sums of x and of its square. Updates the running statistics, if they stay finite. */
__device__ statistics batch_statistics(const lace_norm &norm, int32_t c, double sum, double squares,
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

__device__ statistics &saved_statistics(const lace_norm &norm, int32_t c) {
    return reinterpret_cast<statistics *>(norm.saved)[c];
}

__device__ statistics statistics_used(const lace_norm &norm, int32_t c) {
    return norm.training ? saved_statistics(norm, c) : running_statistics(norm, c);
}

__device__ void save_statistics(const lace_norm &norm, int32_t c, double sum, double squares,
                                double count) {
    saved_statistics(norm, c) =
        count >= 2.0 ? batch_statistics(norm, c, sum, squares, count) : running_statistics(norm, c);
}

/* Forward,  z = gain * (x - mean) + shift.
 * Backward, dx = gain * dz + offset + slope * (x - mean), of which a background has the first. */
enum { MEAN, GAIN, SHIFT, FORWARD_FACTORS, OFFSET = FORWARD_FACTORS, SLOPE, ALL_FACTORS };

template <int M>
__device__ several<float, M> forward_factors(const lace_norm &norm, int32_t c) {
    const statistics used = statistics_used(norm, c);
    return {{used.mean,
             lace_filter_value(norm.weights.scale, norm.type, c) * used.inverse_deviation,
             lace_filter_value(norm.weights.shift, norm.type, c)}};
}

template <typename Pack>
__device__ __forceinline__ auto own_forward_factors(const lace_norm &norm, const strips &cut) {
    return by_channel<Pack, FORWARD_FACTORS>(
        cut, [&](int32_t c) { return forward_factors<FORWARD_FACTORS>(norm, c); });
}

/* Backward finds an activation's side by this too, and so rounds alike. */
template <typename Factors>
__device__ __forceinline__ float normalised(const Factors &by, int k, float x) {
    return fmaf(by[GAIN][k], x - by[MEAN][k], by[SHIFT][k]);
}

/* Takes dy back through a piecewise linear activation, without y. */
template <typename Pack, typename Factors>
__device__ __forceinline__ Pack through_sides(float leak, const Factors &by, const Pack &x,
                                              Pack dy) {
    for (int k = 0; k < Pack::width; k++) dy[k] *= normalised(by, k, x[k]) > 0.0F ? 1.0F : leak;
    return dy;
}

/* With `shared` the sums go there, [2 * channels + 1], instead of into the saved statistics. */
__device__ void take_sums(const lace_norm &norm, double *shared, int32_t c, double sum,
                          double squares) {
    const auto count = static_cast<double>(norm.active);
    if (c == 0 && norm.batches) atomicAdd(reinterpret_cast<unsigned long long *>(norm.batches), 1);
    if (!shared) return save_statistics(norm, c, sum, squares, count);
    shared[c] = sum;
    shared[norm.x.channels + c] = squares;
    if (c == 0) shared[2 * norm.x.channels] = count;
}

/* A block for each channel. */
__global__ void __launch_bounds__(WIDE_ROW_THREADS)
    add_moments_kernel(const __grid_constant__ lace_norm norm, double *shared) {
    constexpr int BATCH = 5; /* loads in flight */
    const float2 *parts = reinterpret_cast<const float2 *>(norm.moments.sums) + blockIdx.x;
    await_previous_kernel();
    double sum = 0.0, squares = 0.0;
    for (int32_t first = threadIdx.x; first < norm.moments.parts; first += BATCH * blockDim.x) {
        float2 loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int32_t part = first + i * blockDim.x;
            loaded[i] = part < norm.moments.parts ? parts[part * gridDim.x] : float2{};
        }
        for (const float2 &sums : loaded) {
            sum += sums.x;
            squares += sums.y;
        }
    }
    sum = sum_along_x(sum);
    squares = sum_along_x(squares);
    if (threadIdx.x == 0) take_sums(norm, shared, static_cast<int32_t>(blockIdx.x), sum, squares);
}

/* Sums are taken about the first row, so that a large mean does not swamp the variance. */
template <typename Pack>
lace_status measure(lace_device *device, const lace_norm &norm, double *shared) {
    const lace_dtype dtype = device->dtype;
    const void *x = norm.x.data;
    const int64_t active = norm.active;
    return column_sums<Pack, 2>(
        device, active, norm.x.channels, matrices<1>{{x}},
        [=] __device__(const strips &cut) {
            const int32_t column = strip_column(cut);
            const Pack origin = active > 0 && column < cut.packs ? Pack::load(x, column) : Pack{};
            return [=](int64_t, int64_t, const Pack *values, Pack *sums) {
                for (int k = 0; k < Pack::width; k++) {
                    const float distance = values[0][k] - origin[k];
                    sums[0][k] += distance;
                    sums[1][k] += distance * distance;
                }
            };
        },
        [=] __device__(int32_t c, const double *sums) {
            const auto count = static_cast<double>(active);
            const double origin = active > 0 ? load_value(dtype, x, c) : 0.0F;
            const double sum = sums[0] + count * origin;
            take_sums(norm, shared, c, sum, sums[1] + origin * (sums[0] + sum));
        });
}

lace_status find_statistics(lace_device *device, const lace_norm &norm) {
    const int32_t channels = norm.x.channels;
    double *shared = nullptr;
    if (norm.sharing) LACE_TAKE(&device->memory, shared, 2 * int64_t{channels} + 1);
    if (norm.moments.sums)
        LACE_TRY(launch(device, add_moments_kernel,
                        {static_cast<unsigned>(channels), WIDE_ROW_THREADS}, norm, shared));
    else
        LACE_TRY(with_pack(device->dtype, channels, [&](auto kind) {
            return measure<decltype(kind)>(device, norm, shared);
        }));
    if (!shared) return LACE_OK;
    LACE_TRY(norm.sharing->sum(norm.sharing->context, shared, 2 * channels + 1));
    LACE_TRY(for_each(device, channels, [=] __device__(int64_t c) {
        save_statistics(norm, static_cast<int32_t>(c), shared[c], shared[channels + c],
                        shared[2 * channels]);
    }));
    lace_pool_give(&device->memory, shared);
    return LACE_OK;
}

/* Reads x, and perhaps a residual. */
template <typename Pack, int N>
lace_status normalise(lace_device *device, const lace_norm &norm, matrices<N> from) {
    return for_each_pack<Pack>(device, norm.x.rows, norm.x.channels, from,
                               [=] __device__(const strips &cut) {
                                   const auto by = own_forward_factors<Pack>(norm, cut);
                                   return [=](int64_t, int64_t i, const Pack *values) {
                                       Pack z;
                                       for (int k = 0; k < Pack::width; k++)
                                           z[k] = normalised(by, k, values[0][k]);
                                       if (N == 2) z += values[N - 1];
                                       activate(norm.activation, z.values);
                                       z.store(norm.y.data, i);
                                   };
                               });
}

/* Reads x and dy, and perhaps y: then it leaves dz in dy. `totals` gets the sums of dz, and then
 * those of dz times the normalised x. */
template <typename Pack, int N>
lace_status measure_gradient(lace_device *device, const lace_norm &norm,
                             const lace_gradients &gradients, matrices<N> from, double *totals) {
    const float leak = lace_activation_leak(norm.activation);
    return column_sums<Pack, 2>(
        device, norm.x.rows, norm.x.channels, from,
        [=] __device__(const strips &cut) {
            const auto by = own_forward_factors<Pack>(norm, cut);
            return [=](int64_t, int64_t i, const Pack *values, Pack *sums) {
                const Pack &x = values[0];
                Pack dz = N == 2 ? through_sides(leak, by, x, values[1]) : values[1];
                if (N == 3) {
                    apply_slope(norm.activation, x, values[N - 1], dz);
                    dz.store(gradients.dy.data, i);
                }
                sums[0] += dz;
                for (int k = 0; k < Pack::width; k++) sums[1][k] += dz[k] * (x[k] - by[MEAN][k]);
            };
        },
        [=] __device__(int32_t c, const double *sums) {
            const double product = sums[1] * statistics_used(norm, c).inverse_deviation;
            if (gradients.bias) gradients.bias[c] = static_cast<float>(sums[0]);
            if (gradients.weight) gradients.weight[c] = static_cast<float>(product);
            totals[c] = sums[0];
            totals[norm.x.channels + c] = product;
        });
}

__device__ several<float, ALL_FACTORS> backward_factors(const lace_norm &norm, int32_t c,
                                                        const double *totals) {
    several<float, ALL_FACTORS> by = forward_factors<ALL_FACTORS>(norm, c);
    const statistics used = statistics_used(norm, c);
    const auto sum = static_cast<float>(totals[c]);
    const auto product = static_cast<float>(totals[norm.x.channels + c]);
    if (used.count > 0.0F) {
        by.values[OFFSET] = -by[GAIN] * (sum / used.count);
        by.values[SLOPE] = -by[GAIN] * used.inverse_deviation * (product / used.count);
    }
    return by;
}

template <typename Pack>
lace_status input_gradient(lace_device *device, const lace_norm &norm,
                           const lace_gradients &gradients, const double *totals) {
    const float leak = lace_norm_finds_sides(&norm) ? lace_activation_leak(norm.activation) : 1.0F;
    return for_each_pack<Pack>(
        device, norm.x.rows, norm.x.channels, matrices<2>{{norm.x.data, gradients.dy.data}},
        [=] __device__(const strips &cut) {
            const auto by = by_channel<Pack, ALL_FACTORS>(
                cut, [&](int32_t c) { return backward_factors(norm, c, totals); });
            return [=](int64_t row, int64_t i, const Pack *values) {
                const Pack &x = values[0];
                Pack dx = through_sides(leak, by, x, values[1]);
                for (int k = 0; k < Pack::width; k++) {
                    const float shared = by[OFFSET][k] + by[SLOPE][k] * (x[k] - by[MEAN][k]);
                    dx[k] = by[GAIN][k] * dx[k] + (row < norm.active ? shared : 0.0F);
                }
                dx.deliver(gradients.dx.data, i, gradients.accumulate);
            };
        });
}

} // namespace

lace_status norm_forward(lace_device *device, const lace_norm *norm) {
    if (norm->training) LACE_TRY(find_statistics(device, *norm));
    return norm_repeat(device, norm);
}

lace_status norm_repeat(lace_device *device, const lace_norm *norm) {
    const void *x = norm->x.data, *residual = norm->residual.data;
    return with_pack(device->dtype, norm->x.channels, [&](auto kind) {
        using Pack = decltype(kind);
        return residual ? normalise<Pack>(device, *norm, matrices<2>{{x, residual}})
                        : normalise<Pack>(device, *norm, matrices<1>{{x}});
    });
}

lace_status norm_backward(lace_device *device, const lace_norm *norm,
                          const lace_gradients *gradients) {
    const int32_t channels = norm->x.channels;
    const void *x = norm->x.data, *dy = gradients->dy.data, *y = norm->y.data;
    double *totals;
    LACE_TAKE(&device->memory, totals, 2 * int64_t{channels});
    LACE_TRY(with_pack(device->dtype, channels, [&](auto kind) {
        using Pack = decltype(kind);
        return y && norm->activation != LACE_IDENTITY
                   ? measure_gradient<Pack>(device, *norm, *gradients, matrices<3>{{x, dy, y}},
                                            totals)
                   : measure_gradient<Pack>(device, *norm, *gradients, matrices<2>{{x, dy}},
                                            totals);
    }));
    if (norm->training && norm->sharing)
        LACE_TRY(norm->sharing->sum(norm->sharing->context, totals, 2 * channels));
    if (gradients->dx.data)
        LACE_TRY(with_pack(device->dtype, channels, [&](auto kind) {
            return input_gradient<decltype(kind)>(device, *norm, *gradients, totals);
        }));
    lace_pool_give(&device->memory, totals);
    return LACE_OK;
}

} // namespace lace_cuda
