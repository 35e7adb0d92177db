/* A message is its length and then its bytes, over a pair of sockets. */
#include "src/tune/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOB_SECONDS = 60, LONGEST_WAIT_SECONDS = 1000000 };

bool process_start(Process *process, void body(int socket, void *context), void *context)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    fflush(NULL);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        close(ends[0]);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            body(ends[1], context);
        _exit(0);
    }
    int fault = errno;
    close(ends[1]);
    if (child < 0)
        close(ends[0]);
    *process = child < 0 ? (Process){0} : (Process){child, ends[0]};
    errno = fault;
    return child > 0;
}

void process_end(Process *process)
{
    if (!process->id)
        return;
    close(process->socket);
    kill(process->id, SIGKILL);
    while (waitpid(process->id, NULL, 0) < 0 && errno == EINTR)
        continue;
    *process = (Process){0};
}

static bool send_all(int socket, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(socket, (const char *)data + done, length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

bool message_send(int socket, Bytes bytes)
{
    return send_all(socket, &bytes.length, sizeof bytes.length) && send_all(socket, bytes.data, bytes.length);
}

static bool receive_all(int socket, void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = recv(socket, (char *)data + done, length - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got < 0 ? 0 : (size_t)got;
    }
    return true;
}

bool message_receive(int socket, double seconds, Arena *arena, Bytes *bytes)
{
    struct pollfd wait = {.fd = socket, .events = POLLIN};
    int ready;
    do
        ready = poll(&wait, 1, seconds < LONGEST_WAIT_SECONDS ? (int)ceil(seconds * 1000) : -1);
    while (ready < 0 && errno == EINTR);
    size_t length;
    errno = ready == 0 ? ETIMEDOUT : 0;
    if (ready <= 0 || !receive_all(socket, &length, sizeof length))
        return false;
    void *data = arena_alloc(arena, length + 1);
    *bytes = (Bytes){data, length};
    return receive_all(socket, data, length);
}

typedef struct Job {
    const Jobs *jobs;
    int index;
    Process process;
} Job;

/* A job that crashes is reported by the parent, in the candidate's name. */
static void do_job(int socket, void *context)
{
    const Job *job = context;
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    alarm(JOB_SECONDS);
    message_send(socket, job->jobs->work(job->jobs->context, job->index));
}

static void finish_job(Arena *arena, Job *job)
{
    Bytes made;
    bool received = job->process.id && message_receive(job->process.socket, INFINITY, arena, &made);
    process_end(&job->process);
    job->jobs->done(job->jobs->context, job->index, received ? made : (Bytes){0});
}

void jobs_run(Arena *arena, const Jobs *jobs)
{
    Job *running = NEW_ARRAY(arena, Job, jobs->at_once);
    struct pollfd *waits = NEW_ARRAY(arena, struct pollfd, jobs->at_once);
    for (int next = 0, count = 0; next < jobs->count || count;) {
        while (next < jobs->count && count < jobs->at_once) {
            Job *job = &running[count];
            *job = (Job){jobs, .index = next};
            if (process_start(&job->process, do_job, job))
                waits[count++] = (struct pollfd){.fd = job->process.socket, .events = POLLIN};
            else if (count)
                break; /* there may be room once one has ended */
            else
                finish_job(arena, job);
            next++;
        }
        if (!count || poll(waits, (nfds_t)count, -1) < 0)
            continue;
        for (int i = count - 1; i >= 0; i--) {
            if (!waits[i].revents)
                continue;
            finish_job(arena, &running[i]);
            running[i] = running[--count];
            waits[i] = waits[count];
        }
    }
}
