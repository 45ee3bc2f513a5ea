// Compares plenum's own declarations of UCX's binary interface with UCX's headers. It only
// compiles.

#include <plenum/transport/detail/ucx_abi.hpp>

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>

namespace {

namespace ucp = plenum::detail::ucp;

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<std::int64_t>(ours) == static_cast<std::int64_t>(theirs);
}

#define SAME_FIELD(ours, field, theirs, their_field)                           \
  static_assert(offsetof(ucp::ours, field) == offsetof(theirs, their_field) && \
                sizeof(ucp::ours().field) == sizeof(theirs().their_field))

// A later release may have longer structs, and reads their new fields only if the mask has them.
#define SAME_SIZE(ours, theirs) \
  static_assert(UCP_API_MINOR > ucp::minor_version || sizeof(ucp::ours) == sizeof(theirs))

// NOLINTBEGIN(bugprone-sizeof-expression)
static_assert(sizeof(ucp::status) == sizeof(ucs_status_t) && same(ucp::status::ok, UCS_OK) &&
              same(ucp::status::in_progress, UCS_INPROGRESS) &&
              same(ucp::status::truncated, UCS_ERR_MESSAGE_TRUNCATED) &&
              same(ucp::last_error, UCS_ERR_LAST));
static_assert(same(ucp::memory_type::host, UCS_MEMORY_TYPE_HOST) &&
              same(ucp::memory_type::cuda, UCS_MEMORY_TYPE_CUDA));

SAME_SIZE(context_params, ucp_params_t);
SAME_FIELD(context_params, features, ucp_params_t, features);
SAME_FIELD(context_params, shared_by_threads, ucp_params_t, mt_workers_shared);
SAME_FIELD(context_params, expected_peers, ucp_params_t, estimated_num_eps);
static_assert(same(ucp::context_params().mask, UCP_PARAM_FIELD_FEATURES |
                                                   UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                                                   UCP_PARAM_FIELD_ESTIMATED_NUM_EPS) &&
              same(ucp::context_params().features, UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP));

SAME_SIZE(context_attributes, ucp_context_attr_t);
SAME_FIELD(context_attributes, memory_types, ucp_context_attr_t, memory_types);
static_assert(same(ucp::context_attributes().mask, UCP_ATTR_FIELD_MEMORY_TYPES));

SAME_SIZE(worker_params, ucp_worker_params_t);
SAME_FIELD(worker_params, thread_mode, ucp_worker_params_t, thread_mode);
static_assert(same(ucp::worker_params().mask, UCP_WORKER_PARAM_FIELD_THREAD_MODE) &&
              same(ucp::worker_params().thread_mode, UCS_THREAD_MODE_SERIALIZED));

SAME_SIZE(worker_attributes, ucp_worker_attr_t);
SAME_FIELD(worker_attributes, address_flags, ucp_worker_attr_t, address_flags);
SAME_FIELD(worker_attributes, address, ucp_worker_attr_t, address);
SAME_FIELD(worker_attributes, address_bytes, ucp_worker_attr_t, address_length);
static_assert(same(ucp::worker_attributes().mask,
                   UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS) &&
              same(ucp::worker_attributes().address_flags, UCP_WORKER_ADDRESS_FLAG_NET_ONLY));

SAME_SIZE(endpoint_params, ucp_ep_params_t);
SAME_FIELD(endpoint_params, address, ucp_ep_params_t, address);
SAME_FIELD(endpoint_params, error_mode, ucp_ep_params_t, err_mode);
SAME_FIELD(endpoint_params, on_error, ucp_ep_params_t, err_handler.cb);
SAME_FIELD(endpoint_params, argument, ucp_ep_params_t, err_handler.arg);
static_assert(same(ucp::endpoint_params().mask, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                    UCP_EP_PARAM_FIELD_ERR_HANDLER) &&
              same(ucp::endpoint_params().error_mode, UCP_ERR_HANDLING_MODE_PEER));

SAME_SIZE(map_params, ucp_mem_map_params_t);
SAME_FIELD(map_params, start, ucp_mem_map_params_t, address);
SAME_FIELD(map_params, bytes, ucp_mem_map_params_t, length);
static_assert(same(ucp::map_params().mask,
                   UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH));

SAME_SIZE(request_params, ucp_request_param_t);
SAME_FIELD(request_params, mask, ucp_request_param_t, op_attr_mask);
SAME_FIELD(request_params, flags, ucp_request_param_t, flags);
SAME_FIELD(request_params, memory_type, ucp_request_param_t, memory_type);
SAME_FIELD(request_params, mapping, ucp_request_param_t, memh);
static_assert(same(ucp::request_params::has_flags, UCP_OP_ATTR_FIELD_FLAGS) &&
              same(ucp::request_params::has_memory_type, UCP_OP_ATTR_FIELD_MEMORY_TYPE) &&
              same(ucp::request_params::has_mapping, UCP_OP_ATTR_FIELD_MEMH) &&
              same(ucp::request_params::always_a_request, UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
              same(ucp::request_params::close_by_force, UCP_EP_CLOSE_FLAG_FORCE));

static_assert(sizeof(ucp::received) == sizeof(ucp_tag_recv_info_t));
SAME_FIELD(received, bytes, ucp_tag_recv_info_t, length);
// NOLINTEND(bugprone-sizeof-expression)

}  // namespace
