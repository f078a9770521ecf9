// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext-mr-cache for C++17: move-only owners of a cache, its handles and its pools. See
// vext_mr_cache_cxx(7).
//
// They may be destroyed in any order and on any thread: the cache is closed when the last of them
// has gone. A failure throws std::system_error, but no destructor or assignment throws. With
// -fno-exceptions it aborts instead, so use the calls that take a std::error_code.
// Threads may share a Cache. A Handle, Batch or Pool is for one thread at a time.
#ifndef INFINIBAND_VEXT_MR_CACHE_HPP
#define INFINIBAND_VEXT_MR_CACHE_HPP

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include <infiniband/vext_mr_cache.h>

namespace vext {
namespace detail {

// Its what() is the sentence alone, to which std::system_error would add the reason once more.
class Failure : public std::system_error {
public:
	Failure(int error, const char *sentence)
		: std::system_error(error, std::generic_category()), sentence_(sentence)
	{
	}
	const char *what() const noexcept override { return sentence_.what(); }

private:
	std::runtime_error sentence_; // a string that can be copied without throwing
};

[[noreturn]] inline void raise_error(int error, const char *sentence)
{
#ifdef __cpp_exceptions
	throw Failure(error, sentence);
#else
	std::fprintf(stderr, "%s: %s (errno %d)\n", VEXT_MR_CACHE_OPS, sentence, error);
	std::abort();
#endif
}

// Reports a result into the caller's code, or without one raises any error. True for no error.
inline bool report(std::error_code *code, int error, const char *sentence = nullptr)
{
	if (code)
		code->assign(error, std::generic_category());
	else if (error)
		raise_error(error, sentence ? sentence : ibv_ext_last_error());
	return !error;
}

// What has std::data() and std::size(), such as a vector, a span or a string. An array is left out,
// as it goes with a length.
template <typename Range>
using ElementOf =
	std::enable_if_t<!std::is_array_v<Range>,
			 std::remove_pointer_t<decltype(std::size(std::declval<const Range &>()),
							std::data(std::declval<const Range &>()))>>;
template <typename Range>
using IfBytes = std::enable_if_t<std::is_trivially_copyable_v<ElementOf<Range>>>;
template <typename Range>
using IfSlices = std::enable_if_t<std::is_same_v<const ElementOf<Range>, const vext_mr_slice>>;

// Whether a call that removes something has failed, and changed nothing.
constexpr bool is_refusal(int error)
{
	return error == EBUSY || error == EDEADLK;
}

// Holds a mutex with signals blocked, as a handler that exits runs destructors that want it too.
class Locked {
public:
	explicit Locked(std::mutex &mutex) : mutex_(mutex)
	{
		sigset_t most;
		sigfillset(&most);
		for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
			sigdelset(&most, fault);
		pthread_sigmask(SIG_BLOCK, &most, &before_);
		mutex_.lock();
	}
	Locked(const Locked &) = delete;
	Locked &operator=(const Locked &) = delete;
	~Locked()
	{
		mutex_.unlock();
		pthread_sigmask(SIG_SETMASK, &before_, nullptr);
	}

private:
	std::mutex &mutex_;
	sigset_t before_;
};

struct PoolRecord {
	bool overlaps(const vext_mr_slice &slice) const
	{
		const auto other = reinterpret_cast<uintptr_t>(slice.addr);
		return other < start ? start - other < slice.length : other - start < length;
	}

	vext_mr_pool *pool;
	uintptr_t start;
	size_t length;
};

// A list, so that a destructor can hand a record over without allocating.
using PoolRecords = std::list<PoolRecord>;

// One open of a cache, which the public classes share.
class Opened {
public:
	explicit Opened(const vext_mr_cache_ops &table) : ops(&table) {}
	Opened(const Opened &) = delete;
	Opened &operator=(const Opened &) = delete;
	~Opened()
	{
		if (cache)
			close();
	}

	// Leaves cache as it is only after EBUSY.
	int close() noexcept
	{
		remove_abandoned_pools();
		const int error = ops->close(cache);
		if (error != EBUSY)
			cache = nullptr;
		return error;
	}

	static void check(int error) { report(nullptr, error); }

	// For a pool whose owner has gone. The cache keeps it while its handles are held, though
	// the promise has ended and its memory may be freed, so until then gets must avoid it.
	void abandon(PoolRecords &record) noexcept
	{
		if (!is_inherited()) {
			const Locked guard(mutex_);
			abandoned_.splice(abandoned_.end(), record);
			any_abandoned_ = true;
		}
		record.clear();
		remove_abandoned_pools();
	}

	// The flags that keep these slices away from abandoned pools: no pool serves a tight get.
	unsigned avoid_abandoned_pools(const vext_mr_slice *slices, size_t count)
	{
		if (!any_abandoned_ || !slices || is_inherited())
			return 0;
		const Locked guard(mutex_);
		for (const PoolRecord &record : abandoned_)
			for (size_t i = 0; i < count; i++)
				if (record.overlaps(slices[i]))
					return VEXT_MR_TIGHT;
		return 0;
	}

	// Removes those whose handles have all been put. It may replace the thread's sentence.
	void remove_abandoned_pools() noexcept
	{
		if (!any_abandoned_ || is_inherited())
			return;
		const Locked guard(mutex_);
		abandoned_.remove_if([this](const PoolRecord &record) {
			return !is_refusal(ops->remove_pool(cache, record.pool));
		});
		any_abandoned_ = !abandoned_.empty();
	}

	const vext_mr_cache_ops *const ops;
	vext_mr_cache *cache = nullptr;

private:
	// In the child of a fork the cache is dead, and the mutex may be locked for good.
	bool is_inherited() const noexcept { return getpid() != opener_; }

	const pid_t opener_ = getpid();
	std::atomic<bool> any_abandoned_{false};
	std::mutex mutex_;
	PoolRecords abandoned_;
};

// Keeps the cache open.
using Share = std::shared_ptr<Opened>;

// A share for the length of one call that ends handles, after which a pool may be free to go.
class Ending {
public:
	explicit Ending(Share &share) noexcept : share_(std::move(share)) {}
	Ending(const Ending &) = delete;
	Ending &operator=(const Ending &) = delete;
	~Ending() { share_->remove_abandoned_pools(); }
	const Opened *operator->() const noexcept { return share_.get(); }

private:
	Share share_;
};

} // namespace detail

// One request. pd is an index from Cache::add_pd.
constexpr vext_mr_slice slice(const void *addr, size_t length, unsigned access = 0, uint32_t pd = 0)
{
	return {const_cast<void *>(addr), length, pd, access, 0};
}

template <typename Range, typename = detail::IfBytes<Range>>
constexpr vext_mr_slice slice(const Range &range, unsigned access = 0, uint32_t pd = 0)
{
	return slice(std::data(range), std::size(range) * sizeof(*std::data(range)), access, pd);
}

// Holds one registration, or is empty. A remote key ends with the last Handle or Batch that holds
// it, unless it was asked for with VEXT_MR_COVER or VEXT_MR_CACHE_KEEP_KEYS.
class Handle {
public:
	Handle() noexcept = default;
	Handle(Handle &&other) noexcept
		: share_(std::move(other.share_)), mr_(std::exchange(other.mr_, nullptr))
	{
	}
	Handle &operator=(Handle &&other) noexcept
	{
		Handle old(std::move(other));
		share_.swap(old.share_);
		std::swap(mr_, old.mr_);
		return *this;
	}
	~Handle() { reset(); }

	explicit operator bool() const noexcept { return mr_ != nullptr; }
	const vext_mr *native() const noexcept { return mr_; }

	// These throw EINVAL if it is empty.
	const vext_mr &operator*() const
	{
		require_held();
		return *mr_;
	}
	const vext_mr *operator->() const { return &**this; }

	bool is_current() const noexcept
	{
		return mr_ && share_->ops->is_current(share_->cache, mr_);
	}

	// Each of these three leaves it empty, whatever the result. Only reset reports no failure.
	void reset() noexcept
	{
		if (!mr_)
			return;
		const detail::Ending opened(share_);
		opened->ops->put(opened->cache, std::exchange(mr_, nullptr));
	}

	void put()
	{
		if (!mr_)
			return;
		const detail::Ending opened(share_);
		opened->check(opened->ops->put(opened->cache, std::exchange(mr_, nullptr)));
	}

	// True once the keys have ended. False while others hold them: their last put ends them.
	bool revoke()
	{
		require_held();
		const detail::Ending opened(share_);
		const int error = opened->ops->revoke(opened->cache, std::exchange(mr_, nullptr));
		if (error != EINPROGRESS)
			opened->check(error);
		return !error;
	}

private:
	friend class Batch;
	friend class Cache;

	Handle(detail::Share share, const vext_mr *mr) noexcept : share_(std::move(share)), mr_(mr)
	{
	}

	void require_held() const
	{
		if (!mr_)
			detail::raise_error(EINVAL, "the handle is empty");
	}

	detail::Share share_;
	const vext_mr *mr_ = nullptr;
};

// Holds a registration for each slice of a Cache::get_many. It keeps its capacity when emptied.
class Batch {
public:
	Batch() noexcept = default;
	Batch(Batch &&other) noexcept = default;
	Batch &operator=(Batch &&other) noexcept
	{
		Batch old(std::move(other));
		share_.swap(old.share_);
		mrs_.swap(old.mrs_);
		return *this;
	}
	~Batch() { reset(); }

	void reserve(size_t count) { mrs_.reserve(count); }

	// Slices that were taken still count.
	size_t size() const noexcept { return mrs_.size(); }
	bool empty() const noexcept { return mrs_.empty(); }

	// These two throw EINVAL for an index that is too large, or whose handle was taken.
	const vext_mr &operator[](size_t index) const
	{
		if (index >= mrs_.size() || !mrs_[index])
			detail::raise_error(EINVAL, "the batch has no handle at that index");
		return *mrs_[index];
	}

	// Moves one handle out. The others keep their indices.
	Handle take(size_t index)
	{
		const vext_mr *mr = &(*this)[index];
		mrs_[index] = nullptr;
		return {share_, mr};
	}

	// Both put every handle and leave it empty. Only reset reports no failure.
	void reset() noexcept
	{
		if (share_)
			put_all(detail::Ending(share_));
	}

	void put()
	{
		if (!share_)
			return;
		const detail::Ending opened(share_);
		opened->check(put_all(opened));
	}

private:
	friend class Cache;
	friend class Pool;

	int put_all(const detail::Ending &opened) noexcept
	{
		mrs_.erase(std::remove(mrs_.begin(), mrs_.end(), nullptr), mrs_.end());
		const int error = opened->ops->put_many(opened->cache, mrs_.data(), mrs_.size());
		mrs_.clear();
		return error;
	}

	detail::Share share_; // null while it is empty
	std::vector<const vext_mr *> mrs_;
};

// The promise that some pages stay as they are, or empty. It does not own the memory.
class Pool {
public:
	Pool() noexcept = default;
	Pool(Pool &&other) noexcept = default;
	Pool &operator=(Pool &&other) noexcept
	{
		Pool old(std::move(other));
		share_.swap(old.share_);
		record_.swap(old.record_);
		return *this;
	}
	~Pool() { reset(); }

	explicit operator bool() const noexcept { return share_ != nullptr; }
	void *addr() const noexcept
	{
		return share_ ? reinterpret_cast<void *>(record_.front().start) : nullptr;
	}
	size_t length() const noexcept { return share_ ? record_.front().length : 0; }

	// A handle for each piece on a PD, in address order. It throws EINVAL if the pool is empty.
	[[nodiscard]] Batch pieces(uint32_t pd = 0) const
	{
		if (!share_ || !IBV_EXT_HAS_OP(share_->ops, get_pieces))
			detail::raise_error(share_ ? EOPNOTSUPP : EINVAL,
					    "the pool is empty, or the library too old");
		Batch batch;
		int error = ERANGE;
		for (size_t count = 1; error == ERANGE;) {
			batch.mrs_.resize(count);
			error = share_->ops->get_pieces(share_->cache, record_.front().pool, pd,
							batch.mrs_.data(), &count);
			batch.mrs_.resize(error ? 0 : count);
		}
		share_->check(error);
		batch.share_ = share_;
		return batch;
	}

	// Ends the promise at once. If handles are held, the last of their puts deregisters it.
	void reset() noexcept
	{
		if (const detail::Share opened = std::move(share_))
			opened->abandon(record_);
	}

	// Deregisters it now. It throws EBUSY, and changes nothing, while its handles are held.
	void remove()
	{
		if (!share_)
			return;
		const detail::Share opened = share_;
		const int error = opened->ops->remove_pool(opened->cache, record_.front().pool);
		if (!detail::is_refusal(error)) {
			share_.reset();
			record_.clear();
		}
		opened->check(error);
	}

private:
	friend class Cache;

	detail::Share share_;
	detail::PoolRecords record_;
};

// Calls throw EINVAL if it is empty, and EOPNOTSUPP if the installed library is too old for them.
// Those that take a std::error_code set it instead, and then give something empty.
class Cache {
public:
	Cache() noexcept = default;

	// attr's size is filled in. The PDs and the registrar's argument must outlive the Cache and
	// all that came from it.
	explicit Cache(ibv_pd *pd, const vext_mr_cache_attr &attr = {})
	{
		open(nullptr, pd, attr, nullptr);
	}
	Cache(ibv_pd *pd, const vext_mr_cache_attr &attr, std::error_code &code)
	{
		open(nullptr, pd, attr, &code);
	}

	// With a table that the caller has looked up.
	Cache(const vext_mr_cache_ops &ops, ibv_pd *pd, const vext_mr_cache_attr &attr = {})
	{
		open(&ops, pd, attr, nullptr);
	}

	Cache(Cache &&other) noexcept = default;
	Cache &operator=(Cache &&other) noexcept = default;

	explicit operator bool() const noexcept { return shares_[0] != nullptr; }

	// For the C calls. Do not close it.
	vext_mr_cache *native() const noexcept { return *this ? shares_[0]->cache : nullptr; }
	const vext_mr_cache_ops &ops() const { return *opened().ops; }

	// flags: enum vext_mr_get_flags. With VEXT_MR_LOOKUP, the handle is empty if there is no
	// hit.
	[[nodiscard]] Handle get(const vext_mr_slice &wanted, unsigned flags = 0) const
	{
		return get_one(wanted, flags, nullptr);
	}
	[[nodiscard]] Handle get(const vext_mr_slice &wanted, unsigned flags,
				 std::error_code &code) const
	{
		return get_one(wanted, flags, &code);
	}

	[[nodiscard]] Handle get(const void *addr, size_t length, unsigned access = 0,
				 unsigned flags = 0) const
	{
		return get(slice(addr, length, access), flags);
	}

	template <typename Range, typename = detail::IfBytes<Range>>
	[[nodiscard]] Handle get(const Range &range, unsigned access = 0, unsigned flags = 0) const
	{
		return get(slice(range, access), flags);
	}

	// Puts what the batch holds and fills it again, allocating only if it has to grow. It is
	// left empty by a failure, and with VEXT_MR_LOOKUP if any slice is no hit.
	void get_many(Batch &batch, const vext_mr_slice *slices, size_t count,
		      unsigned flags = 0) const
	{
		batch.put();
		fill(batch, slices, count, flags, nullptr);
	}
	void get_many(Batch &batch, const vext_mr_slice *slices, size_t count, unsigned flags,
		      std::error_code &code) const
	{
		batch.reset();
		fill(batch, slices, count, flags, &code);
	}

	[[nodiscard]] Batch get_many(const vext_mr_slice *slices, size_t count,
				     unsigned flags = 0) const
	{
		Batch batch;
		get_many(batch, slices, count, flags);
		return batch;
	}

	template <typename Range, typename = detail::IfSlices<Range>>
	void get_many(Batch &batch, const Range &slices, unsigned flags = 0) const
	{
		get_many(batch, std::data(slices), std::size(slices), flags);
	}

	template <typename Range, typename = detail::IfSlices<Range>>
	[[nodiscard]] Batch get_many(const Range &slices, unsigned flags = 0) const
	{
		return get_many(std::data(slices), std::size(slices), flags);
	}

	// For bytes of a dma-buf, which work requests address from iova on. fd is borrowed. With
	// VEXT_MR_LOOKUP, the handle is empty if there is no hit.
	[[nodiscard]] Handle get_dmabuf(uint32_t pd, int fd, uint64_t offset, size_t length,
					uint64_t iova, unsigned access = 0,
					unsigned flags = 0) const
	{
		const detail::Opened &to = opened();
		require(IBV_EXT_HAS_OP(to.ops, get_dmabuf));
		const vext_mr *mr =
			to.ops->get_dmabuf(to.cache, pd, fd, offset, length, iova, access, flags);
		return found(mr ? 0 : errno, flags, nullptr) ? Handle(my_share(), mr) : Handle();
	}

	// Returns the index for slices. The PD given to the constructor is 0.
	uint32_t add_pd(ibv_pd *pd) { return add(pd, nullptr); }
	uint32_t add_pd(ibv_pd *pd, std::error_code &code) { return add(pd, &code); }

	void remove_pd(uint32_t index)
	{
		const detail::Opened &to = opened();
		require(IBV_EXT_HAS_OP(to.ops, remove_pd));
		to.check(to.ops->remove_pd(to.cache, index));
	}

	[[nodiscard]] Pool add_pool(const void *addr, size_t length, unsigned access)
	{
		return add(slice(addr, length, access), nullptr);
	}
	[[nodiscard]] Pool add_pool(const void *addr, size_t length, unsigned access,
				    std::error_code &code)
	{
		return add(slice(addr, length, access), &code);
	}

	template <typename Range, typename = detail::IfBytes<Range>>
	[[nodiscard]] Pool add_pool(const Range &range, unsigned access)
	{
		return add(slice(range, access), nullptr);
	}

	// Until remove_source, its argument must outlive the Cache and all that came from it.
	void add_source(const vext_mr_source &source)
	{
		const detail::Opened &to = opened();
		require(IBV_EXT_HAS_OP(to.ops, add_source));
		to.check(to.ops->add_source(to.cache, &source));
	}

	// Adds the source that an extension is, and returns its name for remove_source.
	const char *add_source(const char *extension)
	{
		const auto *table =
			static_cast<const vext_mr_source_ops *>(ibv_get_ext_op(nullptr, extension));
		if (!table)
			raise_last_error();
		// NOLINTNEXTLINE(bugprone-sizeof-expression): the pointer's own size is meant
		if (!IBV_EXT_HAS_OP(table, source) || table->magic != VEXT_MR_SOURCE_MAGIC)
			detail::raise_error(EINVAL, "the extension is not a source");
		add_source(*table->source);
		return table->source->name;
	}

	// It throws EBUSY, and changes nothing, while handles of the source's memory are held.
	void remove_source(const char *name)
	{
		detail::Opened &to = opened();
		require(IBV_EXT_HAS_OP(to.ops, remove_source));
		to.remove_abandoned_pools();
		to.check(to.ops->remove_source(to.cache, name));
	}

	void invalidate(const void *addr, size_t length)
	{
		const detail::Opened &to = opened();
		to.check(to.ops->invalidate(to.cache, const_cast<void *>(addr), length));
	}

	void evict(const void *addr, size_t length)
	{
		const detail::Opened &to = opened();
		require(IBV_EXT_HAS_OP(to.ops, evict));
		to.check(to.ops->evict(to.cache, const_cast<void *>(addr), length));
	}

	void flush()
	{
		const detail::Opened &to = opened();
		to.check(to.ops->flush(to.cache));
	}

	// Members that the installed library does not know are zero.
	vext_mr_cache_stats query() const
	{
		const detail::Opened &to = opened();
		vext_mr_cache_stats stats{};
		to.check(to.ops->query(to.cache, &stats, sizeof(stats)));
		return stats;
	}

	// Closes it now, so that the PDs can be deallocated. It throws EBUSY, and changes nothing,
	// while a Handle, Batch or Pool of its own is not empty. No other call may overlap it.
	void close()
	{
		if (!*this)
			return;
		// Dropping each copy pairs with other threads' drops, so their puts come first.
		for (const detail::Share &share : shares_)
			if (detail::Share(share).use_count() > 2)
				detail::raise_error(EBUSY, "the cache still has handles or pools");
		const detail::Share last = shares_[0];
		const int error = last->close();
		if (error != EBUSY)
			shares_ = {};
		last->check(error);
	}

private:
	[[noreturn]] static void raise_last_error()
	{
		const int error = errno;
		detail::raise_error(error, ibv_ext_last_error());
	}

	static bool require(bool has_op, std::error_code *code = nullptr)
	{
		return detail::report(code, has_op ? 0 : EOPNOTSUPP,
				      "the installed " VEXT_MR_CACHE_OPS
				      " is too old for this call");
	}

	// Null after an error.
	detail::Opened *opened(std::error_code *code) const
	{
		detail::report(code, *this ? 0 : EINVAL, "the cache is not open");
		return shares_[0].get();
	}

	detail::Opened &opened() const { return *opened(nullptr); }

	// False for a look-up that found nothing, which is no error.
	static bool found(int error, unsigned flags, std::error_code *code)
	{
		detail::report(code, error == ENOENT && flags & VEXT_MR_LOOKUP ? 0 : error);
		return !error;
	}

	void open(const vext_mr_cache_ops *ops, ibv_pd *pd, vext_mr_cache_attr attr,
		  std::error_code *code)
	{
		if (!ops)
			ops = static_cast<const vext_mr_cache_ops *>(ibv_get_ext_op(
				pd && !attr.registrar ? pd->context : nullptr, VEXT_MR_CACHE_OPS));
		if (!detail::report(code, ops ? 0 : errno) || !ops ||
		    !require(IBV_EXT_HAS_OP(ops, query), code))
			return;
		const auto opened = std::make_shared<detail::Opened>(*ops);
		attr.size = sizeof(attr);
		opened->cache = ops->open(pd, &attr);
		if (!detail::report(code, opened->cache ? 0 : errno))
			return;
		struct alignas(64) Line {
			detail::Share share;
		};
		for (detail::Share &share : shares_)
			share = detail::Share(std::make_shared<Line>(Line{opened}), opened.get());
	}

	Handle get_one(const vext_mr_slice &wanted, unsigned flags, std::error_code *code) const
	{
		detail::Opened *to = opened(code);
		const bool is_plain = !wanted.pd && !wanted.reserved;
		if (!to || !require(is_plain || IBV_EXT_HAS_OP(to->ops, get_many), code))
			return {};
		flags |= to->avoid_abandoned_pools(&wanted, 1);
		const vext_mr *mr = nullptr;
		int error = 0;
		if (is_plain) {
			mr = to->ops->get(to->cache, wanted.addr, wanted.length, wanted.access,
					  flags);
			error = mr ? 0 : errno;
		} else {
			error = to->ops->get_many(to->cache, &wanted, 1, flags, &mr);
		}
		return found(error, flags, code) ? Handle(my_share(), mr) : Handle();
	}

	void fill(Batch &batch, const vext_mr_slice *slices, size_t count, unsigned flags,
		  std::error_code *code) const
	{
		detail::Opened *to = opened(code);
		if (!to ||
		    !require(IBV_EXT_HAS_OP(to->ops, get_many) && IBV_EXT_HAS_OP(to->ops, put_many),
			     code))
			return;
		flags |= to->avoid_abandoned_pools(slices, count);
		batch.mrs_.resize(count);
		const int error =
			to->ops->get_many(to->cache, slices, count, flags, batch.mrs_.data());
		if (error)
			batch.mrs_.clear();
		if (found(error, flags, code) && count)
			batch.share_ = my_share();
	}

	uint32_t add(ibv_pd *pd, std::error_code *code)
	{
		detail::Opened *to = opened(code);
		uint32_t index = 0;
		if (!to || !require(IBV_EXT_HAS_OP(to->ops, add_pd), code))
			return index;
		to->remove_abandoned_pools();
		detail::report(code, to->ops->add_pd(to->cache, pd, &index));
		return index;
	}

	Pool add(const vext_mr_slice &memory, std::error_code *code)
	{
		detail::Opened *to = opened(code);
		if (!to || !require(IBV_EXT_HAS_OP(to->ops, add_pool) &&
					    IBV_EXT_HAS_OP(to->ops, remove_pool),
				    code))
			return {};
		to->remove_abandoned_pools();
		Pool pool;
		pool.record_.push_back(
			{nullptr, reinterpret_cast<uintptr_t>(memory.addr), memory.length});
		vext_mr_pool *&added = pool.record_.front().pool;
		added = to->ops->add_pool(to->cache, memory.addr, memory.length, memory.access, 0);
		if (detail::report(code, added ? 0 : errno))
			pool.share_ = my_share();
		return pool;
	}

	const detail::Share &my_share() const noexcept
	{
		static std::atomic<size_t> threads{0};
		static thread_local const size_t mine = threads++;
		return shares_[mine % shares_.size()];
	}

	// Each has a count of its own, on its own cache line, so that threads' hits do not contend.
	std::array<detail::Share, 32> shares_;
};

} // namespace vext

#endif // INFINIBAND_VEXT_MR_CACHE_HPP
