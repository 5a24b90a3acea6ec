// A system call that meets a guarded page gets no signal, and fails. So these are preloaded over
// the C library's: they lower the guards first, and check the bytes that were really moved.
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdio>

#include "core/guards/page_guard.h"
#include "core/history/history.h"
#include "core/support.h"

namespace mock {
namespace {

std::span<const iovec> Buffers(const iovec* buffers, ssize_t count) {
  return {buffers, buffers && count > 0 ? static_cast<size_t>(count) : 0};
}

std::span<const iovec> Buffers(const msghdr* message) {
  return message ? Buffers(message->msg_iov, message->msg_iovlen) : Buffers(nullptr, 0);
}

// `call` returns how many units it has moved.
template <typename Call>
ssize_t Transfer(const char* name, Use use, std::span<const iovec> buffers, size_t unit_bytes,
                 const Call& call) {
  const auto may_be_guarded = [](const iovec& buffer) {
    return PageGuard::MayBeGuarded(AddressOf(buffer.iov_base), buffer.iov_len);
  };
  if (std::none_of(buffers.begin(), buffers.end(), may_be_guarded)) return call();
  for (const iovec& buffer : buffers) BeginSystemCall(AddressOf(buffer.iov_base), buffer.iov_len);
  const ssize_t result = call();
  const int error = errno;
  size_t left = std::max<ssize_t>(result, 0) * unit_bytes;
  for (const iovec& buffer : buffers) {
    const size_t moved = std::min(left, buffer.iov_len);
    EndSystemCall(AddressOf(buffer.iov_base), buffer.iov_len, moved, use, name);
    left -= moved;
  }
  errno = error;
  return result;
}

}  // namespace
}  // namespace mock

// The C++ name is another, as the C library's headers may define the function themselves.
#define REPLACE(name, use, buffers, unit_bytes, parameters, arguments)                         \
  ssize_t Guarded_##name parameters asm(#name);                                                \
  ssize_t Guarded_##name parameters {                                                          \
    static const auto real = reinterpret_cast<ssize_t(*) parameters>(dlsym(RTLD_NEXT, #name)); \
    return mock::Transfer("the host's " #name "()", mock::Use::use, buffers, unit_bytes,       \
                          [&] { return real arguments; });                                     \
  }
#define ONE(bytes) (std::array{iovec{at, bytes}})
#define MANY mock::Buffers(parts, count)

// clang-format off
#define PLAIN(name, use) REPLACE(name, use, ONE(n), 1, (int fd, void* at, size_t n), (fd, at, n))
#define AT_OFFSET(name, use) \
  REPLACE(name, use, ONE(n), 1, (int fd, void* at, size_t n, off_t offset), (fd, at, n, offset))
#define SCATTERED(name, use) \
  REPLACE(name, use, MANY, 1, (int fd, const iovec* parts, int count), (fd, parts, count))
#define SCATTERED_AT_OFFSET(name, use) \
  REPLACE(name, use, MANY, 1, (int fd, const iovec* parts, int count, off_t offset), (fd, parts, count, offset))
#define SCATTERED_WITH_FLAGS(name, use) \
  REPLACE(name, use, MANY, 1, (int fd, const iovec* parts, int count, off_t offset, int flags), (fd, parts, count, offset, flags))
#define OF_PROCESS(name, use) \
  REPLACE(name, use, MANY, 1, (pid_t process, const iovec* parts, size_t count, const iovec* theirs, size_t their_count, size_t flags), (process, parts, count, theirs, their_count, flags))
#define ON_SOCKET(name, use) \
  REPLACE(name, use, ONE(n), 1, (int fd, void* at, size_t n, int flags), (fd, at, n, flags))
#define MESSAGE(name, use) \
  REPLACE(name, use, mock::Buffers(message), 1, (int fd, msghdr* message, int flags), (fd, message, flags))
#define BUFFERED(name, use) \
  REPLACE(name, use, ONE(unit * n), unit, (void* at, size_t unit, size_t n, FILE* file), (at, unit, n, file))

PLAIN(read, kWrite)                       PLAIN(write, kRead)
AT_OFFSET(pread, kWrite)                  AT_OFFSET(pwrite, kRead)
AT_OFFSET(pread64, kWrite)                AT_OFFSET(pwrite64, kRead)
SCATTERED(readv, kWrite)                  SCATTERED(writev, kRead)
SCATTERED_AT_OFFSET(preadv, kWrite)       SCATTERED_AT_OFFSET(pwritev, kRead)
SCATTERED_AT_OFFSET(preadv64, kWrite)     SCATTERED_AT_OFFSET(pwritev64, kRead)
SCATTERED_WITH_FLAGS(preadv64v2, kWrite)  SCATTERED_WITH_FLAGS(pwritev64v2, kRead)
SCATTERED_WITH_FLAGS(preadv2, kWrite)     SCATTERED_WITH_FLAGS(pwritev2, kRead)
OF_PROCESS(process_vm_readv, kWrite)      OF_PROCESS(process_vm_writev, kRead)
ON_SOCKET(recv, kWrite)                   ON_SOCKET(send, kRead)
MESSAGE(recvmsg, kWrite)                  MESSAGE(sendmsg, kRead)
BUFFERED(fread, kWrite)                   BUFFERED(fwrite, kRead)
BUFFERED(fread_unlocked, kWrite)          BUFFERED(fwrite_unlocked, kRead)
REPLACE(getrandom, kWrite, ONE(n), 1, (void* at, size_t n, unsigned flags), (at, n, flags))
REPLACE(vmsplice, kRead, MANY, 1, (int fd, const iovec* parts, size_t count, unsigned flags), (fd, parts, count, flags))
REPLACE(recvfrom, kWrite, ONE(n), 1, (int fd, void* at, size_t n, int flags, sockaddr* peer, socklen_t* length), (fd, at, n, flags, peer, length))
REPLACE(sendto, kRead, ONE(n), 1, (int fd, void* at, size_t n, int flags, sockaddr* peer, socklen_t length), (fd, at, n, flags, peer, length))
    // clang-format on
