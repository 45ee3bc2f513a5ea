#include <plenum/core.hpp>

#include <functional>
#include <string>
#include <vector>

struct column {
  float* data() const;
  std::size_t size() const;
  std::size_t stride() const;
};

template <class Space>
using communicator = plenum::communicator<Space, plenum::transport::p2p>;

void call(communicator<plenum::host_space>& comm, std::vector<float>& x) {
#if MISTAKE == 1  // input and output must have the same element type
  plenum::all_reduce(comm, std::vector<double>(4), x);
#elif MISTAKE == 2   // the output buffer is const
  plenum::all_reduce(comm, std::as_const(x));
#elif MISTAKE == 3   // the buffer is in the other memory space
  plenum::all_reduce(comm, plenum::device_span(x.data(), x.size()));
#elif MISTAKE == 4   // the operation does not fit the element type
  plenum::all_reduce(comm, x, [](float a) { return a; });
#elif MISTAKE == 5   // the operation does not fit the element type
  plenum::all_reduce(comm, x, plenum::bit_xor);
#elif MISTAKE == 6   // the operation does not fit the element type
  plenum::all_reduce(comm, x, std::plus<int>{});
#elif MISTAKE == 7   // an option is repeated
  plenum::all_reduce(comm, x, plenum::reproducible, plenum::reproducible);
#elif MISTAKE == 8   // at most one operation
  plenum::all_reduce(comm, x, plenum::sum, plenum::maximum);
#elif MISTAKE == 9   // a host call takes neither a stream nor max_blocks
  plenum::all_reduce(comm, x, plenum::max_blocks{4});
#elif MISTAKE == 10  // std::vector<bool> and strided views
  plenum::all_reduce(comm, std::vector<bool>(4));
#elif MISTAKE == 11  // std::vector<bool> and strided views
  plenum::all_reduce(comm, column{});
#elif MISTAKE == 12  // an element must be trivially copyable
  plenum::all_reduce(comm, std::vector<std::string>(4));
#elif MISTAKE == 13  // barrier takes no argument but a stream
  plenum::barrier(comm, plenum::sum);
#elif MISTAKE == 14  // files that nvcc compiles
  plenum::make_local<communicator<plenum::device_space>>(2);
#elif MISTAKE == 15  // this call only moves data
  plenum::broadcast(comm, x, 0, plenum::sum);
#elif MISTAKE == 16  // only the _v calls take offsets
  plenum::all_gather(comm, x, x, plenum::offsets{0, 1});
#elif MISTAKE == 17  // only send, recv and send_recv take a tag
  plenum::all_reduce(comm, x, plenum::tag{1});
#elif MISTAKE == 18  // wire<T> sends floats as
  plenum::all_reduce(comm, x, plenum::wire<short>);
#elif MISTAKE == 19  // take no before, after or wire
  plenum::send(comm, x, 0, plenum::before(std::negate{}));
#elif MISTAKE == 20  // the output buffer is const
  plenum::recv(comm, std::as_const(x), 0);
#elif MISTAKE == 21  // a bare number is no option.*a tag is tag
  plenum::send(comm, x, 0, 42);
#elif MISTAKE == 22  // a single value is no buffer; pass host_span
  plenum::all_reduce(comm, x[0]);
#elif MISTAKE == 23  // a single value is no buffer; pass host_span
  plenum::all_reduce(comm, x[0], x[1]);
#elif MISTAKE == 24  // a single value is no buffer; pass host_span
  plenum::send(comm, 5, 1);
#elif MISTAKE == 25  // a single value as a buffer is host_span
  plenum::all_reduce(comm, x, x[0]);
#elif MISTAKE == 26  // an integer would drop the elements' fractions
  plenum::reduce_range(comm, x.begin(), x.end(), 0);
#elif MISTAKE == 27  // a call on a range takes only an operation and a stream
  plenum::reduce_range(comm, x.begin(), x.end(), 0.0F, plenum::reproducible);
#elif MISTAKE == 28  // any_tag is for a receive
  plenum::send(comm, x, 0, plenum::any_tag);
#elif MISTAKE == 29  // a collective with resize.. exchanges the lengths first
  plenum::broadcast(comm, plenum::resize(x), 0, plenum::async);
#elif MISTAKE == 30  // wire<scaled<T>> sends .* under sum or mean
  plenum::all_reduce(comm, x, plenum::wire<plenum::scaled<std::int8_t>>, plenum::maximum);
#elif MISTAKE == 31  // if, and only if, it gets floats for the scales
  std::vector<std::int8_t> codes(4);
  plenum::all_reduce(comm, x, codes, plenum::rms_norm{x, 1e-6});
#else
  plenum::all_reduce(comm, x, plenum::reproducible, plenum::maximum);
#endif
}
